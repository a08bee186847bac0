//! Converts between `tracing` spans and W3C `traceparent` values, through OpenTelemetry.

use std::collections::HashMap;

use opentelemetry::global::get_text_map_propagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const TRACEPARENT: &str = "traceparent";

/// The `traceparent` that names the current span. A process that exports no spans has none.
pub(crate) fn current_traceparent() -> Option<String> {
    let mut carrier = HashMap::new();
    get_text_map_propagator(|w3c| w3c.inject_context(&Span::current().context(), &mut carrier));
    carrier.remove(TRACEPARENT)
}

pub(crate) fn set_parent(span: &Span, traceparent: &str) {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    // This fails only where no spans are exported, and then there is nothing to link.
    let _ = span.set_parent(get_text_map_propagator(|w3c| w3c.extract(&carrier)));
}
