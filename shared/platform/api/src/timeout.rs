//! A route's timeout is declared once, at the gateway, which passes it on in a header.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use server::headers::TIMEOUT_MS;

/// For a request that does not say how long its caller waits. It is the gateway's default.
const DEFAULT_OUTER_TIMEOUT: Duration = Duration::from_secs(10);
/// We give up a fifth sooner than our caller would, and at most this much sooner.
const LARGEST_MARGIN: Duration = Duration::from_secs(5);

/// How long to wait for another service on behalf of this request: a little less than the gateway waits for us.
///
/// If the gateway gave up first, it would count a frozen podcasts against the strangler, and open the breaker of
/// every route that leads there.
#[derive(Clone, Copy, Debug)]
pub struct InnerTimeout(pub Duration);

impl InnerTimeout {
    pub fn within(outer: Duration) -> Self {
        Self(outer - LARGEST_MARGIN.min(outer / 5))
    }

    pub fn of(headers: &HeaderMap) -> Self {
        let millis = headers.get(TIMEOUT_MS).and_then(|value| value.to_str().ok()?.parse().ok());
        Self::within(millis.map_or(DEFAULT_OUTER_TIMEOUT, Duration::from_millis))
    }
}

impl<S: Sync> FromRequestParts<S> for InnerTimeout {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&request.headers))
    }
}
