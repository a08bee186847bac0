//! Gives each request an id and a W3C trace context.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tracing::field::Empty;
use tracing::{Span, info_span};
use uuid::Uuid;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// The id ends up in logs and in every event that follows, so it must be short and need no escaping.
const MAX_REQUEST_ID: usize = 64;

pub struct Trace {
    request_id: HeaderValue,
    parent: HeaderValue,
    pub span: Span,
}

impl Trace {
    /// Sets both headers for the upstream. A span is made only if it has a name, to be exported under.
    pub fn begin(headers: &mut HeaderMap, span_name: Option<&str>) -> Self {
        let request_id = headers.get(REQUEST_ID).filter(|id| is_plain(id.as_bytes())).cloned();
        let request_id = request_id.unwrap_or_else(new_request_id);
        let mut parent = headers.get(TRACEPARENT).filter(|parent| is_traceparent(text(parent))).cloned();
        if parent.is_none() {
            headers.remove(TRACESTATE);
        }

        let mut span = Span::none();
        if let Some(name) = span_name {
            span = info_span!(
                "request",
                otel.name = name,
                otel.kind = "server",
                otel.status_code = Empty,
                http.response.status_code = Empty,
                request_id = text(&request_id),
            );
            let own = server::join_trace(&span, parent.as_ref().map(text));
            parent = own.and_then(|own| own.try_into().ok()).or(parent);
        }
        let parent = parent.unwrap_or_else(new_traceparent);

        headers.insert(REQUEST_ID, request_id.clone());
        headers.insert(TRACEPARENT, parent.clone());
        Self { request_id, parent, span }
    }

    pub fn request_id(&self) -> &str {
        text(&self.request_id)
    }

    pub fn id(&self) -> Option<&str> {
        text(&self.parent).split('-').nth(1)
    }

    /// Ends the span, and returns the request's id for the reply.
    pub fn end(self, status: StatusCode) -> HeaderValue {
        self.span.record("http.response.status_code", i64::from(status.as_u16()));
        if status.is_server_error() {
            self.span.record("otel.status_code", "error");
        }
        self.request_id
    }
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

/// Marked as sampled, which leaves the choice to whichever service exports spans.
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
