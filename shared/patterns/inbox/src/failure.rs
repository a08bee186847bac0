//! Classifies a failure, which decides whether the event is retried, and whether the attempt counts.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use pg::is_database_outage;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use crate::record::text;

/// Far more than a batch needs. Without it, a call or a connection that hangs would block its partition for ever.
pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);

/// Room for a chain of causes, but not for a payload that an error quotes.
const MAX_REASON_BYTES: usize = 2000;

/// The SQLSTATEs of `statement_timeout` and of `idle_in_transaction_session_timeout`.
const TIMEOUTS: [&str; 2] = ["57014", "25P03"];

#[derive(Debug, thiserror::Error)]
#[error("cannot be decoded: {0}")]
pub(crate) struct Undecodable(pub String);

impl From<serde_json::Error> for Undecodable {
    fn from(error: serde_json::Error) -> Self {
        Self(error.to_string())
    }
}

/// An error, and the event in the batch that it arose from, if that is known.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub(crate) struct EventError {
    pub event_id: Option<String>,
    pub error: anyhow::Error,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FailureKind {
    /// The record cannot be decoded, so it is a dead letter at once.
    Undecodable,
    /// The handler failed on this event, which uses up one of the event's attempts.
    Handler,
    /// Any event would have failed, so the attempt does not count.
    Outage,
}

pub(crate) struct Failure {
    pub kind: FailureKind,
    pub timed_out: bool,
    pub reason: String,
}

impl Failure {
    pub fn new(error: &anyhow::Error, in_handler: bool, is_outage: fn(&anyhow::Error) -> bool) -> Self {
        let database = error.chain().find_map(|cause| cause.downcast_ref::<sqlx::Error>());
        let code = database.and_then(|error| error.as_database_error()?.code());
        let timed_out = error.is::<Elapsed>() || code.is_some_and(|code| TIMEOUTS.contains(&code.as_ref()));
        let kind = if error.is::<Undecodable>() {
            FailureKind::Undecodable
        } else if is_outage(error) {
            FailureKind::Outage
        } else if timed_out && in_handler {
            // The database answered just before the handler began, so the handler is the likely cause. If the
            // database has gone down since, parking the event fails too, and the attempt is never counted.
            FailureKind::Handler
        } else if timed_out || database.is_some_and(is_database_outage) {
            FailureKind::Outage
        } else {
            FailureKind::Handler
        };
        Self { kind, timed_out, reason: text(&format!("{error:#}"), MAX_REASON_BYTES) }
    }
}

/// Turns a hang or a panic into an error, so that one event cannot stop the consumer.
pub(crate) async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = timeout(ATTEMPT_TIMEOUT, AssertUnwindSafe(work).catch_unwind()).await;
    result.with_context(|| format!("no end after {ATTEMPT_TIMEOUT:?}"))?.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(anyhow!("the handler panicked: {}", message.unwrap_or("no message")))
    })
}
