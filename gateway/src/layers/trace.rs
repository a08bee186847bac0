//! Gives each request an id and a W3C trace context.

use futures::TryFutureExt;
use http::{HeaderMap, HeaderName, HeaderValue};
use server::headers::{REQUEST_ID, TRACEPARENT};
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};
use uuid::Uuid;

use super::metrics;
use crate::middleware::{HttpService, Request, ResponseFuture};
use crate::state::State;

const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// The id ends up in logs and in every event that follows, so it must be short and need no escaping.
const MAX_REQUEST_ID: usize = 64;

pub fn propagate<S: HttpService>(
    state: &State,
    mut request: Request,
    next: &mut S,
) -> impl ResponseFuture + use<S> {
    let request_id = request.headers().get(REQUEST_ID).filter(|id| is_plain(id.as_bytes())).cloned();
    let request_id = request_id.unwrap_or_else(new_request_id);
    let route = &metrics::of(state, &request).route;
    // A span is costly, so there is one only if it will be exported.
    let span = if state.exports_spans { request_span(route, &request_id) } else { Span::none() };

    let traceparent = upstream_traceparent(request.headers_mut(), &span);
    request.headers_mut().insert(REQUEST_ID, request_id.clone());
    request.headers_mut().insert(TRACEPARENT, traceparent);

    span.in_scope(|| next.call(request)).instrument(span.clone()).map_ok(move |mut response| {
        let status = response.status();
        span.record("http.response.status_code", i64::from(status.as_u16()));
        if status.is_server_error() {
            span.record("otel.status_code", "error");
        }
        response.headers_mut().insert(REQUEST_ID, request_id);
        response
    })
}

fn request_span(route: &str, request_id: &HeaderValue) -> Span {
    info_span!(
        "request",
        otel.name = route,
        otel.kind = "server",
        otel.status_code = Empty,
        http.response.status_code = Empty,
        request_id = text(request_id),
    )
}

/// Continues the client's trace if its `traceparent` is valid, and else starts one. If `span` is exported,
/// it joins that trace and becomes the upstream's parent.
fn upstream_traceparent(headers: &mut HeaderMap, span: &Span) -> HeaderValue {
    let clients = headers.get(TRACEPARENT).filter(|parent| is_traceparent(text(parent))).cloned();
    if clients.is_none() {
        headers.remove(TRACESTATE);
    }
    let own = if span.is_none() { None } else { server::join_trace(span, clients.as_ref().map(text)) };
    own.and_then(|own| own.try_into().ok()).or(clients).unwrap_or_else(new_traceparent)
}

fn is_plain(id: &[u8]) -> bool {
    (1..=MAX_REQUEST_ID).contains(&id.len())
        && id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}

fn is_traceparent(text: &str) -> bool {
    let is_hex = |part: &str, length| {
        part.len() == length && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |part: &str, length| is_hex(part, length) && part.bytes().any(|byte| byte != b'0');
    let parts: Vec<_> = text.split('-').collect();
    matches!(parts[..], ["00", trace, span, flags] if is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2))
}

/// Version 7, so that the id also says when the request came.
fn new_request_id() -> HeaderValue {
    header(Uuid::now_v7().hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes())
}

/// Flagged as sampled. Otherwise the services behind the gateway would export no spans for this trace.
fn new_traceparent() -> HeaderValue {
    let (trace, span) = (Uuid::new_v4(), Uuid::new_v4().as_u64_pair().1);
    header(format!("00-{}-{span:016x}-01", trace.simple()).as_bytes())
}

fn header(ascii: &[u8]) -> HeaderValue {
    HeaderValue::from_bytes(ascii).unwrap_or(HeaderValue::from_static(""))
}

fn text(value: &HeaderValue) -> &str {
    value.to_str().unwrap_or_default()
}
