//! Carries the request's id and its trace through whatever follows from it.

use std::collections::HashMap;

use opentelemetry::global::get_text_map_propagator;
use serde::{Deserialize, Serialize};
use tracing::{Instrument, Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

const TRACEPARENT: &str = "traceparent";

tokio::task_local! {
    static CURRENT: Cause;
}

/// Why the present work is being done. Store it beside work that is finished later, such as a mail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// The request that started it all.
    pub correlation_id: Option<String>,
    /// The request or the event that led directly to this work.
    pub causation_id: Option<String>,
    /// The W3C trace context to continue.
    pub traceparent: Option<String>,
}

impl Cause {
    /// The cause given to the [`Cause::scope`] that this code runs in, or an empty one.
    pub fn current() -> Self {
        let mut cause = CURRENT.try_with(Self::clone).unwrap_or_default();
        // A process that exports spans names its own span as the parent. Any other passes the trace on as it came.
        let mut carrier = HashMap::new();
        get_text_map_propagator(|w3c| w3c.inject_context(&Span::current().context(), &mut carrier));
        cause.traceparent = carrier.remove(TRACEPARENT).or(cause.traceparent);
        cause
    }

    /// Runs `work` in a span called `name`. Its logs and the events that it publishes carry this cause.
    pub async fn scope<F: Future>(self, name: &str, work: F) -> F::Output {
        let trace_id = self.traceparent.as_deref().and_then(|parent| parent.split('-').nth(1));
        let span =
            info_span!(parent: None, "work", otel.name = name, request_id = self.correlation_id, trace_id);
        if let Some(parent) = &self.traceparent {
            let carrier = HashMap::from([(TRACEPARENT.to_owned(), parent.clone())]);
            // This fails only where no spans are exported, and then there is nothing to link.
            let _ = span.set_parent(get_text_map_propagator(|w3c| w3c.extract(&carrier)));
        }
        CURRENT.scope(self, work).instrument(span).await
    }
}
