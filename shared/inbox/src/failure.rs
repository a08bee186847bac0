//! Whose fault a failure is, which decides what becomes of the event.

use tokio::time::error::Elapsed;

use crate::record::text;

/// Room for a chain of causes, but not for a payload that an error quotes.
const MAX_REASON_BYTES: usize = 2000;

/// The SQLSTATE of a statement that `statement_timeout` ended.
const QUERY_CANCELED: &str = "57014";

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
    /// It counts as an outage, although the event itself may be what takes so long.
    pub timed_out: bool,
    pub reason: String,
}

impl Failure {
    pub fn new(error: &anyhow::Error, is_outage: fn(&anyhow::Error) -> bool) -> Self {
        let database = error.chain().find_map(|cause| cause.downcast_ref::<sqlx::Error>());
        let code = database.and_then(|error| error.as_database_error()?.code());
        let timed_out = error.is::<Elapsed>() || code.is_some_and(|code| code == QUERY_CANCELED);
        let fault = if error.is::<Undecodable>() {
            Fault::Record
        } else if timed_out || database.is_some_and(is_database_outage) || is_outage(error) {
            Fault::Outage
        } else {
            Fault::Handler
        };
        Self { fault, timed_out, reason: text(&format!("{error:#}"), MAX_REASON_BYTES) }
    }
}

/// Whether the fault lies with the database and not with the statement, which may well succeed later.
pub fn is_database_outage(error: &sqlx::Error) -> bool {
    use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
    const PASSING: [&str; 8] = [
        "08",    // the connection failed
        "25006", // a fail-over has left us on a standby
        "25P03", // the process stood still in a transaction
        "40",    // a deadlock, or a serialisation failure
        "53",    // no disk, memory or connections left
        "55P03", // a lock was not to be had
        "57",    // a timeout, or the server is stopping or starting
        "58",    // the server's disk failed
    ];
    match error {
        Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed => true,
        Database(error) => {
            error.code().is_some_and(|code| PASSING.iter().any(|class| code.starts_with(class)))
        }
        _ => false,
    }
}
