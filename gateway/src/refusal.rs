//! The error replies that the gateway itself gives.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::header::{ALLOW, RETRY_AFTER};
use http::{HeaderValue, StatusCode};

use crate::layers::route::{MAX_HEADER_BYTES, MAX_HEADERS, MAX_TARGET_BYTES};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("The path and query are longer than {MAX_TARGET_BYTES} bytes.")]
    LongTarget,
    #[error(
        "The request has more than {MAX_HEADERS} headers, or more than {MAX_HEADER_BYTES} bytes of them."
    )]
    LargeHeaders,
    #[error("The path {0}.")]
    BadPath(&'static str),
    #[error("No route has this path.")]
    NoRoute,
    #[error("This path takes only {allowed}.")]
    WrongMethod { allowed: String },
    #[error("This route needs an access token. Send it as `Authorization: Bearer TOKEN`.")]
    NoToken,
    #[error("The access token {0}.")]
    BadToken(&'static str),
    #[error("The keys that check access tokens cannot be fetched yet.")]
    NoKeys,
    #[error("This route needs the role `admin`.")]
    NotAdmin,
    #[error("Too many requests {scope}.")]
    TooMany { scope: &'static str, wait: Duration },
    #[error(transparent)]
    Upstream(Arc<proxy::Error>),
}

impl Refusal {
    pub fn reply(self) -> Ready<Result<Response, Infallible>> {
        ready(Ok(self.into()))
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        let status = match &refusal {
            Refusal::LongTarget => StatusCode::URI_TOO_LONG,
            Refusal::LargeHeaders => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Refusal::BadPath(_) => StatusCode::BAD_REQUEST,
            Refusal::NoRoute => StatusCode::NOT_FOUND,
            Refusal::WrongMethod { .. } => StatusCode::METHOD_NOT_ALLOWED,
            Refusal::NoToken | Refusal::BadToken(_) => StatusCode::UNAUTHORIZED,
            Refusal::NoKeys => StatusCode::SERVICE_UNAVAILABLE,
            Refusal::NotAdmin => StatusCode::FORBIDDEN,
            Refusal::TooMany { .. } => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Upstream(error) => error.status(),
        };
        let header = match &refusal {
            Refusal::WrongMethod { allowed } => allowed.parse().ok().map(|list| (ALLOW, list)),
            Refusal::TooMany { wait, .. } => Some((RETRY_AFTER, seconds(*wait))),
            Refusal::Upstream(error) => error.retry_after().map(|wait| (RETRY_AFTER, seconds(wait))),
            _ => None,
        };
        let mut response = server::problem::response(status, &refusal.to_string());
        if let Some((name, value)) = header {
            response.headers_mut().insert(name, value);
        }
        response
    }
}

/// Rounded up, or a client that follows `Retry-After` would be refused again.
fn seconds(wait: Duration) -> HeaderValue {
    HeaderValue::from(wait.as_secs_f64().ceil().max(1.0) as u64)
}
