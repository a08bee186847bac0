//! The exchange with an SMTP server, step by step.
//!
//! lettre's own transport does not say which step failed. But "550" to `MAIL FROM` stops all mail, and "550" to
//! `RCPT TO` only one. And a timeout is harmless before the content has gone, while after it a retry may be a repeat.

use std::time::Duration;

use lettre::Message;
use lettre::transport::smtp;
use lettre::transport::smtp::client::AsyncSmtpConnection;
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{Extension, MailBodyParameter, MailParameter};
use lettre::transport::smtp::response::{Response, Severity};
use tokio::time::timeout;

use super::refusal::{Step, is_about_this_mail};
use super::server::Server;
use super::transport::Unsent;

/// For each step before the content.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
/// Saying goodbye is only polite, and must not delay a stop.
const QUIT_TIMEOUT: Duration = Duration::from_secs(1);

/// What one task sends its mails through, one after another.
#[derive(Default)]
pub struct Session {
    /// Opened for the first mail, and kept for the next.
    connection: Option<Box<AsyncSmtpConnection>>,
}

impl Session {
    pub async fn send(&mut self, server: &Server, message: &Message) -> Result<(), Unsent> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => run(server, Step::Connect, server.connect()).await?.into(),
        };
        let outcome = exchange(server, &mut connection, message).await;
        self.connection = Some(connection);
        if outcome.is_err() {
            // It may be in the middle of the exchange, so the next mail gets a new one.
            self.close().await;
        }
        outcome
    }

    pub async fn close(&mut self) {
        if let Some(mut connection) = self.connection.take() {
            let _ = timeout(QUIT_TIMEOUT, connection.abort()).await;
        }
    }
}

async fn exchange(
    server: &Server,
    connection: &mut AsyncSmtpConnection,
    message: &Message,
) -> Result<(), Unsent> {
    let envelope = message.envelope();
    let sender = Mail::new(envelope.from().cloned(), parameters(connection, message)?);
    run(server, Step::Sender, connection.command(sender)).await?;
    for recipient in envelope.to() {
        run(server, Step::Recipient, connection.command(Rcpt::new(recipient.clone(), Vec::new()))).await?;
    }
    let go_ahead = run(server, Step::Data, connection.command(Data)).await?;
    expect(&go_ahead, Severity::PositiveIntermediate).map_err(Unsent::Outage)?;
    let confirmation = run(server, Step::Content, connection.message(&message.formatted())).await?;
    expect(&confirmation, Severity::PositiveCompletion).map_err(Unsent::Unconfirmed)
}

/// Gives a step its deadline, and says what its failure means for the mail.
async fn run<T>(
    server: &Server,
    step: Step,
    work: impl Future<Output = Result<T, smtp::Error>>,
) -> Result<T, Unsent> {
    let limit = if step == Step::Content { server.confirm_timeout } else { STEP_TIMEOUT };
    let (code, text) = match timeout(limit, work).await {
        Ok(Ok(done)) => return Ok(done),
        Ok(Err(error)) => match (error.status(), std::error::Error::source(&error)) {
            (Some(code), text) => (Some(u16::from(code)), text.map(ToString::to_string).unwrap_or_default()),
            (None, _) => (None, error.to_string()),
        },
        Err(_) => (None, format!("no answer within {limit:?}")),
    };
    Err(match code {
        None if step == Step::Content => Unsent::Unconfirmed(format!("it may have been delivered: {text}")),
        None => Unsent::Outage(format!("{step}: {text}")),
        Some(code) => {
            let reason = format!("{step}: {code} {text}");
            match (is_about_this_mail(step, code, &text), code) {
                (false, _) => Unsent::Outage(reason),
                (true, ..500) => Unsent::ForNow(reason),
                (true, 500..) => Unsent::ForGood(reason),
            }
        }
    })
}

/// An address outside ASCII needs an extension. The content needs none, since lettre encodes it as ASCII.
fn parameters(connection: &AsyncSmtpConnection, message: &Message) -> Result<Vec<MailParameter>, Unsent> {
    let is_ascii = |address: &lettre::Address| address.user().is_ascii() && address.domain().is_ascii();
    let envelope = message.envelope();
    let (sender_is_ascii, recipient_is_ascii) =
        (envelope.from().is_none_or(is_ascii), envelope.to().iter().all(is_ascii));
    if sender_is_ascii && recipient_is_ascii {
        return Ok(Vec::new());
    }
    if connection.server_info().supports_feature(Extension::SmtpUtfEight) {
        return Ok(vec![MailParameter::SmtpUtfEight, MailParameter::Body(MailBodyParameter::EightBitMime)]);
    }
    let reason = |whose| format!("the {whose}'s address is not ASCII, and the server lacks SMTPUTF8");
    Err(if sender_is_ascii { Unsent::ForGood(reason("recipient")) } else { Unsent::Outage(reason("sender")) })
}

/// lettre takes any 2xx or 3xx reply for a success.
fn expect(reply: &Response, severity: Severity) -> Result<(), String> {
    if reply.code().severity == severity { Ok(()) } else { Err(format!("unexpected reply {}", reply.code())) }
}
