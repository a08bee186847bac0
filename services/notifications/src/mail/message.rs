//! What a mail says. It is plain text, so no title can bring markup into it.

use anyhow::Context;
use events::Cause;
use lettre::Message;
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};

use super::{Mail, Mailer};

pub fn compose(mailer: &Mailer, mail: &Mail, address: &str) -> anyhow::Result<Message> {
    let name = one_line(mail.name.as_deref().unwrap_or_default());
    let body = format!(
        "Hello {name},\n\n{}\n\nListen, or turn these mails off, at {}\n",
        mail.text,
        mailer.public_url.absolute("/"),
    );
    let recipient = Mailbox::new(Some(name), address.parse().context("the address is not valid")?);
    let mut message = Message::builder()
        .message_id(Some(format!("<{}@{}>", mail.id, mailer.sender.email.domain())))
        .from(mailer.sender.clone())
        // The envelope is set explicitly. Otherwise lettre would parse the recipient out of the `To` header, which
        // holds the user's name.
        .envelope(lettre::address::Envelope::new(
            Some(mailer.sender.email.clone()),
            vec![recipient.email.clone()],
        )?)
        .to(recipient)
        .subject(one_line(&mail.text))
        .header(ContentType::TEXT_PLAIN);

    let cause = Cause::current();
    let headers = [
        // Keeps out-of-office replies away.
        ("Auto-Submitted", Some("auto-generated".to_owned())),
        ("X-Request-Id", cause.correlation_id),
        ("Traceparent", cause.traceparent),
    ];
    for (name, value) in headers {
        if let Some(value) = value {
            message =
                message.raw_header(HeaderValue::new(HeaderName::new_from_ascii_str(name), one_line(&value)));
        }
    }
    Ok(message.body(body)?)
}

/// A line break in a header would start another header.
fn one_line(text: &str) -> String {
    text.split(char::is_control).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
