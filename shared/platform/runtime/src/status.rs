//! What a service reports about itself: health and metrics to anyone, its status to the console.

use std::sync::Arc;
use std::time::Duration;

use api::status::{Flows, Status};
use axum::Router;
use axum::routing::get;
use faults::Switches;
use futures::future::{BoxFuture, join_all};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Json, Service};

/// A report must still arrive when the database does not answer.
const GAUGES_TIMEOUT: Duration = Duration::from_secs(1);

type Gauges = Vec<(&'static str, f64)>;
type GaugesSource = Box<dyn Fn() -> BoxFuture<'static, anyhow::Result<Gauges>> + Send + Sync>;
type BreakersSource = Box<dyn Fn() -> Vec<(String, breaker::State)> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Report {
    gauges: Vec<GaugesSource>,
    breakers: Vec<BreakersSource>,
    pub(crate) flows: watch::Sender<Flows>,
}

impl Service {
    /// Adds named gauges to the service's status and its metrics. `measure` runs whenever someone asks for those.
    pub fn gauges<A, W>(&mut self, app: A, measure: impl Fn(A) -> W + Send + Sync + 'static)
    where
        A: Clone + Send + Sync + 'static,
        W: Future<Output = anyhow::Result<Gauges>> + Send + 'static,
    {
        self.report.gauges.push(Box::new(move || Box::pin(measure(app.clone()))));
    }

    /// Adds breakers to the service's status. Those of [`Service::client`] are there already.
    pub fn breakers(&mut self, states: impl Fn() -> Vec<(String, breaker::State)> + Send + Sync + 'static) {
        self.report.breakers.push(Box::new(states));
    }
}

impl Report {
    /// Routes that need no token.
    pub(crate) fn open_routes(
        self: Arc<Self>,
        render: impl Fn() -> String + Clone + Send + Sync + 'static,
    ) -> Router {
        let metrics = async move || {
            for (name, value) in self.measure().await.figures {
                metrics::gauge!(name).set(value);
            }
            render()
        };
        Router::new().route("/health", get("ok")).route("/metrics", get(metrics))
    }

    /// Routes for the console.
    pub(crate) fn routes(self: Arc<Self>, switches: Switches) -> Router {
        let flows = self.flows.clone();
        let flows = async move || Json(flows.borrow().clone());
        let status = async move || Json(Status { faults: switches.current(), ..self.measure().await });
        Router::new().route("/status", get(status)).route("/flows", get(flows))
    }

    /// Gauges are measured when someone asks, so a service at rest does no work for them.
    async fn measure(&self) -> Status {
        let breakers =
            self.breakers.iter().flat_map(|source| source()).map(|(name, state)| (name, state.to_string()));
        let mut status = Status { breakers: breakers.collect(), ..Status::default() };
        for measured in join_all(self.gauges.iter().map(|source| timeout(GAUGES_TIMEOUT, source()))).await {
            match measured {
                Ok(Ok(gauges)) => {
                    status.figures.extend(gauges.into_iter().map(|(name, value)| (name.into(), value)))
                }
                _ => status.figures_missing = true,
            }
        }
        status
    }
}
