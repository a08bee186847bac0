//! Carries the ids of the request or event that caused some work from one service to the next, as HTTP headers.

use events::Cause;
use reqwest::header::{HeaderMap, HeaderName};
use server::headers::{REQUEST_ID, TRACEPARENT};

/// The event that led to this call, if one did.
pub const CAUSATION_ID: HeaderName = HeaderName::from_static("x-causation-id");

pub fn to_headers(cause: Cause) -> HeaderMap {
    [(REQUEST_ID, cause.correlation_id), (CAUSATION_ID, cause.causation_id), (TRACEPARENT, cause.traceparent)]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?.try_into().ok()?)))
        .collect()
}

pub fn from_headers(headers: &HeaderMap) -> Cause {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
    Cause {
        correlation_id: text(REQUEST_ID),
        causation_id: text(CAUSATION_ID).or_else(|| text(REQUEST_ID)),
        traceparent: text(TRACEPARENT),
    }
}
