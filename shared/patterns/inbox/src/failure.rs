//! Whose fault a failure is, which decides what becomes of the event.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use pg::is_database_outage;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use crate::record::text;

/// Far more than a batch needs. It frees a partition from a call or a connection that hangs.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);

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
pub(crate) struct Suspect {
    pub event_id: Option<String>,
    pub error: anyhow::Error,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    /// No retry can help.
    Record,
    /// It uses up a try.
    Handler,
    /// Any event would have failed, so it uses up none.
    Outage,
}

pub(crate) struct Failure {
    pub fault: Fault,
    pub timed_out: bool,
    pub reason: String,
}

impl Failure {
    pub fn new(error: &anyhow::Error, in_handler: bool, is_outage: fn(&anyhow::Error) -> bool) -> Self {
        let database = error.chain().find_map(|cause| cause.downcast_ref::<sqlx::Error>());
        let code = database.and_then(|error| error.as_database_error()?.code());
        let timed_out = error.is::<Elapsed>() || code.is_some_and(|code| TIMEOUTS.contains(&code.as_ref()));
        let fault = if error.is::<Undecodable>() {
            Fault::Record
        } else if is_outage(error) {
            Fault::Outage
        } else if timed_out && in_handler {
            // The database took the claim just before, and no try counts unless it takes the parking just after.
            Fault::Handler
        } else if timed_out || database.is_some_and(is_database_outage) {
            Fault::Outage
        } else {
            Fault::Handler
        };
        Self { fault, timed_out, reason: text(&format!("{error:#}"), MAX_REASON_BYTES) }
    }
}

/// Turns a hang or a panic into an error, so that one event cannot stop the consumer.
pub(crate) async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = timeout(ATTEMPT_TIMEOUT, AssertUnwindSafe(work).catch_unwind()).await;
    outcome.with_context(|| format!("no end after {ATTEMPT_TIMEOUT:?}"))?.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(anyhow!("the handler panicked: {}", message.unwrap_or("no message")))
    })
}
