//! Errors in the shape of the PaymentIntents API.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tracing::warn;

pub struct Error {
    pub status: StatusCode,
    pub kind: &'static str,
    pub message: Option<String>,
}

impl Error {
    pub fn invalid(message: impl ToString) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            kind: "invalid_request_error",
            message: Some(message.to_string()),
        }
    }

    pub fn not_found() -> Self {
        Self { status: StatusCode::NOT_FOUND, ..Self::invalid("There is no such payment intent.") }
    }

    pub fn declined(message: Option<&str>) -> Self {
        let message = message.map(String::from);
        Self { status: StatusCode::PAYMENT_REQUIRED, kind: "card_error", message }
    }

    pub fn internal() -> Self {
        let message = Some("Something went wrong at the provider.".into());
        Self { status: StatusCode::INTERNAL_SERVER_ERROR, kind: "api_error", message }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": { "type": self.kind, "message": self.message } })))
            .into_response()
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match runtime::Error::from(error) {
            // Such as a NUL in the caller's text.
            runtime::Error::Invalid(why) => return Self::invalid(why),
            runtime::Error::Internal(error) => warn!(%error, "the database failed"),
            _ => {}
        }
        Self::internal()
    }
}

impl From<idempotency::Error> for Error {
    fn from(error: idempotency::Error) -> Self {
        let (kind, message) = ("idempotency_error", Some(error.to_string()));
        match error {
            idempotency::Error::Database(error) => error.into(),
            idempotency::Error::Reused => Self { status: StatusCode::BAD_REQUEST, kind, message },
            _ => Self { status: error.status(), kind, message },
        }
    }
}
