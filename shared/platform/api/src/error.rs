//! The one error type of HTTP handlers, and the reply that each error becomes.

use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use breaker::BulkheadFull;
use rpc::CallError;
use server::problem;
use tracing::{error, warn};

/// PostgreSQL's codes for a NUL in `text` and in `jsonb`.
const NUL_IN_TEXT: [&str; 2] = ["22021", "22P05"];

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each text is the reply's `detail`: a sentence for the client that names the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    Forbidden(String),
    /// Holds the kind of thing, such as "show". Someone else's private thing is not found either.
    #[error("There is no such {0}.")]
    NotFound(&'static str),
    #[error("{0}")]
    Conflict(String),
    /// The first request with this idempotency key has not ended. `Retry-After` tells this 409 from a refusal.
    #[error("{0}")]
    StillRunning(String),
    #[error("{0}")]
    Invalid(String),
    /// Worth a retry.
    #[error("{0}")]
    Unavailable(String),
    /// A refusal with any other status.
    #[error("{1}")]
    Refused(StatusCode, String),
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::Unauthorized(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::StillRunning(detail) => {
                let conflict: Response = problem::response(StatusCode::CONFLICT, detail);
                return ([(RETRY_AFTER, "1")], conflict).into_response();
            }
            Self::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Refused(status, _) => *status,
            Self::Internal(cause) => {
                // The cause may hold SQL or user data, so only the log gets it.
                error!("request failed: {cause:#}");
                return problem::response(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "Something went wrong on our side.",
                );
            }
        };
        problem::response(status, &self.to_string())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let code = error.as_database_error().and_then(|error| error.code());
        if pg::is_database_outage(&error) {
            warn!(%error, "the database is unavailable");
            Self::Unavailable("The database is busy or unavailable. Try again soon.".into())
        } else if code.is_some_and(|code| NUL_IN_TEXT.contains(&&*code)) {
            Self::Invalid("Text must not contain the character U+0000.".into())
        } else {
            Self::Internal(error.into())
        }
    }
}

#[cfg(feature = "outbox")]
impl From<outbox::Error> for Error {
    fn from(error: outbox::Error) -> Self {
        match error {
            outbox::Error::Database(error) => error.into(),
            outbox::Error::TooLarge { .. } => Self::Refused(StatusCode::PAYLOAD_TOO_LARGE, error.to_string()),
            _ => Self::Internal(error.into()),
        }
    }
}

impl From<idempotency::Error> for Error {
    fn from(error: idempotency::Error) -> Self {
        match error {
            idempotency::Error::Database(error) => error.into(),
            idempotency::Error::Running => Self::StillRunning(error.to_string()),
            _ if error.status().is_client_error() => Self::Refused(error.status(), error.to_string()),
            _ => Self::Internal(error.into()),
        }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused { status, detail } => Self::Refused(status, detail),
            CallError::Outage { service, .. } => {
                warn!(%error, "call failed");
                Self::Unavailable(format!("The {service} service is unavailable. Try again soon."))
            }
            CallError::Unreadable { .. } => Self::Internal(error.into()),
        }
    }
}

impl From<BulkheadFull> for Error {
    fn from(error: BulkheadFull) -> Self {
        Self::Unavailable(error.to_string())
    }
}

#[cfg(feature = "handover")]
impl From<handover::Error> for Error {
    fn from(error: handover::Error) -> Self {
        match error {
            handover::Error::Database(error) => error.into(),
            // Only operators' calls need the other side, and an operator should be told why it cannot be done yet.
            handover::Error::Peer { .. } => Self::Conflict(error.to_string()),
            _ => Self::Refused(error.status(), error.to_string()),
        }
    }
}
