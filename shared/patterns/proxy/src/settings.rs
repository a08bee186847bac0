//! An upstream's timeouts and breaker settings.

use std::time::Duration;

/// How long an [`Upstream`](crate::Upstream) waits, and when it stops trying a replica.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// From the end of the request to the reply's headers. It also bounds each wait for the upstream to
    /// take more of the body. Default 10 s.
    pub timeout: Duration,
    /// How long a client may pause in its body, or fall behind 1,000 bytes a second. Default 20 s.
    pub client_patience: Duration,
    /// Each replica has a breaker with these settings. By default it stays open for only 2 s, because the
    /// usual outage is a restart, and it lets 1,024 requests wait for a reply's headers.
    pub breaker: breaker::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        let breaker =
            breaker::Settings { pause: Duration::from_secs(2), max_in_flight: 1024, ..<_>::default() };
        Self { timeout: Duration::from_secs(10), client_patience: Duration::from_secs(20), breaker }
    }
}
