//! Reads what the system has mailed: from a folder of `.eml` files, or from Mailpit in Compose.

use std::fs;

use mail_parser::MessageParser;

use crate::Client;

#[derive(Debug)]
pub struct Mail {
    pub message_id: String,
    pub subject: String,
    pub text: String,
}

pub(crate) async fn to(mailbox: &str, address: &str) -> Vec<Mail> {
    let messages =
        if mailbox.starts_with("http") { in_mailpit(mailbox, address).await } else { in_folder(mailbox) };
    let read = |bytes: &Vec<u8>| {
        let message = MessageParser::new().parse(bytes).expect("a well-formed mail");
        message.to()?.contains(address).then(|| Mail {
            message_id: message.message_id().unwrap_or_default().to_owned(),
            subject: message.subject().unwrap_or_default().to_owned(),
            text: message.body_text(0).unwrap_or_default().into_owned(),
        })
    };
    messages.iter().filter_map(read).collect()
}

fn in_folder(folder: &str) -> Vec<Vec<u8>> {
    let paths =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.expect("a readable folder").path());
    let mails = paths.filter(|path| path.extension().is_some_and(|extension| extension == "eml"));
    mails.map(|path| fs::read(path).expect("a readable mail")).collect()
}

async fn in_mailpit(url: &str, address: &str) -> Vec<Vec<u8>> {
    let mailpit = Client::new(url.trim_end_matches('/'));
    let found = mailpit.get(&format!("/api/v1/search?limit=1000&query=to:{address}")).await.expect(200);
    let mut messages = Vec::new();
    for message in found["messages"].as_array().expect("a list of messages") {
        let id = message["ID"].as_str().expect("a message has an id");
        messages.push(mailpit.get(&format!("/api/v1/message/{id}/raw")).await.body);
    }
    messages
}
