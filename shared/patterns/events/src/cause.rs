//! Carries the request's id and its trace through whatever follows from it.

use serde::{Deserialize, Serialize};
use tracing::{Instrument, info_span};

tokio::task_local! {
    static CURRENT: Cause;
}

/// The request, event and trace that the current work follows from. Store it beside work that is finished later, such as a mail.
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
        let cause = CURRENT.try_with(Self::clone).unwrap_or_default();
        // A process that exports spans names its own span as the parent. Any other passes the trace on as it came.
        #[cfg(feature = "opentelemetry")]
        let cause = Self { traceparent: crate::trace::current_traceparent().or(cause.traceparent), ..cause };
        cause
    }

    /// Runs `work` in a span called `name`. Its logs and the events that it publishes carry this cause.
    pub async fn scope<F: Future>(self, name: &str, work: F) -> F::Output {
        let trace_id = self.traceparent.as_deref().and_then(|parent| parent.split('-').nth(1));
        let span =
            info_span!(parent: None, "work", otel.name = name, request_id = self.correlation_id, trace_id);
        #[cfg(feature = "opentelemetry")]
        if let Some(parent) = &self.traceparent {
            crate::trace::set_parent(&span, parent);
        }
        CURRENT.scope(self, work).instrument(span).await
    }
}
