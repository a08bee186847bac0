//! The part of a response that is stored and sent again.

use axum::body::{Body, to_bytes};
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::http::{HeaderName, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde::Serialize;

use crate::Error;

/// Marks a reply that comes from the store. Stripe's API uses the same header.
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// A status, a body, and the headers `Content-Type` and `Location`.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) content_type: Option<String>,
    pub(crate) location: Option<String>,
    pub(crate) body: Vec<u8>,
    pub(crate) replayed: bool,
}

impl Reply {
    /// A reply with a JSON body.
    pub fn json(status: StatusCode, body: &impl Serialize) -> Result<Self, Error> {
        let content_type = Some("application/json".to_owned());
        Ok(Self { status, content_type, location: None, body: serde_json::to_vec(body)?, replayed: false })
    }

    /// Any other response, such as a refusal that must stay refused. Its whole body is read into memory.
    pub async fn capture(response: impl IntoResponse) -> Result<Self, Error> {
        let (head, body) = response.into_response().into_parts();
        let header = |name| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        let (content_type, location) = (header(CONTENT_TYPE), header(LOCATION));
        let body = to_bytes(body, usize::MAX).await?.into();
        Ok(Self { status: head.status, content_type, location, body, replayed: false })
    }

    /// Says where the thing that the request made can be read.
    #[must_use]
    pub fn location(self, url: impl Into<String>) -> Self {
        Self { location: Some(url.into()), ..self }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let replayed = self.replayed.then(|| "true".to_owned());
        let headers = [(CONTENT_TYPE, self.content_type), (LOCATION, self.location), (REPLAYED, replayed)];
        let present = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        (self.status, AppendHeaders(present), Body::from(self.body)).into_response()
    }
}
