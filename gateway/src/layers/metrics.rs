//! Records the rate, errors and duration of each route's requests.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use http::StatusCode;
use metrics::Histogram;

use super::route;
use crate::middleware::{HttpService, Request, ResponseFuture};
use crate::state::State;

pub fn record<S: HttpService>(state: &State, request: Request, next: &mut S) -> impl ResponseFuture + use<S> {
    let (started, metrics) = (Instant::now(), of(state, &request).clone());
    next.call(request).inspect_ok(move |response| metrics.record(response.status(), started.elapsed()))
}

/// The metrics of the request's route, or those of all the requests that have none.
pub fn of<'a>(state: &'a State, request: &'a Request) -> &'a Arc<RouteMetrics> {
    route::of(request).map_or(&state.unrouted, |route| &route.metrics)
}

/// The labels are the route's name and the status, never the path, so no client can create a time series.
pub struct RouteMetrics {
    /// The route's name, such as `GET /tracks/*`.
    pub route: String,
    /// Indexed by status, because finding a histogram by its labels costs more than recording in it.
    histograms: Box<[OnceLock<Histogram>]>,
}

impl RouteMetrics {
    pub fn new(route: String) -> Arc<Self> {
        Arc::new(Self { route, histograms: (0..=999).map(|_| OnceLock::new()).collect() })
    }

    fn record(&self, status: StatusCode, time: Duration) {
        let register = || {
            let labels = [("route", self.route.clone()), ("status", status.as_str().to_owned())];
            metrics::histogram!("http_request_duration_seconds", &labels)
        };
        self.histograms[usize::from(status.as_u16())].get_or_init(register).record(time);
    }
}
