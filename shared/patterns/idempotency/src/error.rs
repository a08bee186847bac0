//! Why a key was refused, in words that a client can be shown.

use axum::http::StatusCode;

use crate::Key;

/// Why a request with a key cannot go on. Its `Display` is fit for a client: causes stay in `source`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request has no key.
    #[error("This request needs an Idempotency-Key header, such as a new UUID.")]
    Missing,
    /// The key is empty, too long, not printable ASCII, or sent twice.
    #[error("Send one Idempotency-Key header, of 1 to {} printable ASCII characters.", Key::MAX_LENGTH)]
    Malformed,
    /// The owner has used this key for another request.
    #[error("This Idempotency-Key was already used for a different request.")]
    Reused,
    /// The first request with this key has not ended.
    #[error("A request with this Idempotency-Key is still running. Repeat this one in a moment.")]
    Running,
    /// [`Key::store`] found no such key: it was never claimed, or its row has been deleted.
    #[error("The Idempotency-Key was not claimed before its reply was stored.")]
    Unclaimed,
    /// The request or the reply cannot be written as JSON.
    #[error("The request or its reply could not be encoded.")]
    Json(#[from] serde_json::Error),
    /// The body of a captured response could not be read.
    #[error("The reply could not be read.")]
    Body(#[from] axum::Error),
    /// The database failed.
    #[error("The Idempotency-Key could not be recorded.")]
    Database(#[from] sqlx::Error),
}

impl Error {
    /// The status to answer with, as the IETF draft on the header gives it.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Missing | Self::Malformed => StatusCode::BAD_REQUEST,
            Self::Reused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Running => StatusCode::CONFLICT,
            Self::Unclaimed | Self::Json(_) | Self::Body(_) | Self::Database(_) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        }
    }
}
