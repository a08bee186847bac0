//! What a service reports about itself: health and metrics to anyone, its status to the console.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use contracts::operations::{Flows, Status};
use futures::future::{BoxFuture, join_all};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::Json;
use crate::faults::Switches;

/// A report must still arrive when the database does not answer.
const FIGURES_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) type Figures = Vec<(&'static str, f64)>;
type FiguresSource = Box<dyn Fn() -> BoxFuture<'static, anyhow::Result<Figures>> + Send + Sync>;
type BreakersSource = Box<dyn Fn() -> Vec<(String, breaker::State)> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) figures: Vec<FiguresSource>,
    pub(crate) breakers: Vec<BreakersSource>,
    pub(crate) flows: watch::Sender<Flows>,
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

    /// Figures are measured when someone asks, so a service at rest does no work for them.
    async fn measure(&self) -> Status {
        let breakers =
            self.breakers.iter().flat_map(|source| source()).map(|(name, state)| (name, state.to_string()));
        let mut status = Status { breakers: breakers.collect(), ..Status::default() };
        for measured in join_all(self.figures.iter().map(|source| timeout(FIGURES_TIMEOUT, source()))).await {
            match measured {
                Ok(Ok(figures)) => {
                    status.figures.extend(figures.into_iter().map(|(name, value)| (name.into(), value)))
                }
                _ => status.figures_missing = true,
            }
        }
        status
    }
}
