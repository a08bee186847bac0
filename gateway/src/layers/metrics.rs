//! The rate, errors and duration of one route.

use std::sync::OnceLock;
use std::time::Duration;

use http::StatusCode;
use metrics::Histogram;

/// Its labels come from the settings and from the status, so no client can add one.
pub struct Meter {
    route: String,
    /// Indexed by status, because finding a histogram by its labels costs more than recording in it.
    histograms: Box<[OnceLock<Histogram>]>,
}

impl Meter {
    pub fn new(route: String) -> Self {
        Self { route, histograms: (0..=999).map(|_| OnceLock::new()).collect() }
    }

    pub fn route(&self) -> &str {
        &self.route
    }

    pub fn record(&self, status: StatusCode, time: Duration) {
        let register = || {
            let labels = [("route", self.route.clone()), ("status", status.as_str().to_owned())];
            metrics::histogram!("http_request_duration_seconds", &labels)
        };
        self.histograms[usize::from(status.as_u16())].get_or_init(register).record(time);
    }
}
