//! A mail server that refuses or stalls on request.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use mail_parser::{Message, MessageParser};
use testkit::eventually;
use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Accept,
    Refuse(u16),
    /// Takes the whole message, and says nothing.
    Stall,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub at: Instant,
    pub recipients: Vec<String>,
    pub text: String,
}

impl Received {
    pub fn parsed(&self) -> Message<'_> {
        MessageParser::new().parse(&self.text).unwrap()
    }
}

#[derive(Default)]
struct State {
    answers: HashMap<String, VecDeque<Answer>>,
    asked: HashMap<String, usize>,
    received: Vec<Received>,
}

#[derive(Clone)]
pub struct Smtp {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Smtp {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let smtp = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let server = smtp.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(client));
            }
        });
        smtp
    }

    /// How to answer the next tries for an address. After those, it accepts.
    pub fn answer(&self, address: &str, answers: &[Answer]) {
        self.state.lock().unwrap().answers.insert(address.to_owned(), answers.iter().copied().collect());
    }

    pub fn tries(&self, address: &str) -> usize {
        self.state.lock().unwrap().asked.get(address).copied().unwrap_or(0)
    }

    /// Waits until so many messages have come for an address, and returns all that have.
    pub async fn received(&self, address: &str, count: usize) -> Vec<Received> {
        let look = || async {
            let all = self.state.lock().unwrap().received.clone();
            all.into_iter().filter(|mail| mail.recipients.iter().any(|to| to == address)).collect::<Vec<_>>()
        };
        eventually(look, |mails| mails.len() >= count).await
    }

    async fn serve(self, mut client: TcpStream) -> io::Result<()> {
        let (reader, mut writer) = client.split();
        let mut lines = BufReader::new(reader).lines();
        let (mut recipients, mut answer) = (Vec::new(), Answer::Accept);
        writer.write_all(b"220 ready\r\n").await?;
        while let Some(line) = lines.next_line().await? {
            let mut code = 250;
            if let Some(address) = line.strip_prefix("RCPT TO:") {
                let address = address.trim_matches(['<', '>']).to_owned();
                answer = self.next_answer(&address);
                match answer {
                    Answer::Refuse(refusal) => code = refusal,
                    _ => recipients.push(address),
                }
            } else if line == "DATA" {
                writer.write_all(b"354 go on\r\n").await?;
                let mut text = String::new();
                while let Some(line) = lines.next_line().await?.filter(|line| line != ".") {
                    text += &format!("{}\r\n", line.strip_prefix('.').unwrap_or(&line));
                }
                let mail = Received { at: Instant::now(), recipients: std::mem::take(&mut recipients), text };
                self.state.lock().unwrap().received.push(mail);
                if answer == Answer::Stall {
                    return std::future::pending().await;
                }
            }
            writer.write_all(format!("{code} so it is\r\n").as_bytes()).await?;
        }
        Ok(())
    }

    fn next_answer(&self, address: &str) -> Answer {
        let mut state = self.state.lock().unwrap();
        *state.asked.entry(address.to_owned()).or_default() += 1;
        state.answers.get_mut(address).and_then(VecDeque::pop_front).unwrap_or(Answer::Accept)
    }
}
