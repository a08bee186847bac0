//! What can go wrong, and the HTTP status that says so.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a write, a copy or a hand-over did not happen.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The other side owns the slice. Nothing was written, so the request can be sent there.
    #[error("The other side owns the slice `{0}`.")]
    NotOwner(&'static str),
    /// A hand-over has held the slice's writes for too long.
    #[error("The slice `{0}` is being handed over. Try again soon.")]
    Paused(&'static str),
    /// The slice is in the wrong state for this request. The text says why.
    #[error("{0}")]
    Refused(String),
    /// A side did not answer, or answered with a failure.
    #[error("The {side} side failed: {reason}")]
    Peer {
        /// The name given to [`Peer::new`](crate::Peer::new).
        side: &'static str,
        /// What happened.
        reason: String,
    },
    /// This process's own database failed.
    #[error(transparent)]
    Database(#[from] sqlx::Error),
}

impl Error {
    /// The status to answer with.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::NotOwner(_) => StatusCode::MISDIRECTED_REQUEST,
            Self::Refused(_) => StatusCode::CONFLICT,
            Self::Paused(_) | Self::Peer { .. } | Self::Database(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// Plain text, for a [`Peer`](crate::Peer) to read. It may quote the database, so it is not for clients.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status(), self.to_string()).into_response()
    }
}

pub(crate) fn refused<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Refused(reason.into()))
}

pub(crate) fn too_slow(limit: Duration) -> Error {
    Error::Refused(format!(
        "Within {limit:?}, a side did not answer or the owner's feed and outbox did not drain."
    ))
}
