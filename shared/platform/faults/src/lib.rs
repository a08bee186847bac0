//! The demo's switches, which make a service slow or failing, poison its events, or pause its background work.

use std::time::Duration;

use api::status::Faults;
use api::{Error, Json, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::map_request_with_state;
use axum::routing::put;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::warn;

const DEFAULT_SECONDS: u16 = 60;
const MAX_SECONDS: u16 = 600;

#[derive(Clone)]
pub struct Switches {
    /// Outside a demo there is no route that sets them, and no layer that looks at them.
    pub in_demo: bool,
    /// The faults, and when they end by themselves.
    setting: watch::Sender<(Faults, Instant)>,
}

impl Switches {
    pub fn new(in_demo: bool) -> Self {
        Self { in_demo, setting: watch::Sender::new((Faults::default(), Instant::now())) }
    }

    pub fn current(&self) -> Faults {
        let (faults, end) = &*self.setting.borrow();
        if Instant::now() < *end { faults.clone() } else { Faults::default() }
    }

    /// Fails for an event that the switches have poisoned.
    pub fn check_event(&self, json: &[u8]) -> anyhow::Result<()> {
        let is_poisoned =
            self.current().poison.is_some_and(|text| String::from_utf8_lossy(json).contains(&text));
        anyhow::ensure!(!is_poisoned, "this handler is failing on purpose, for a demo");
        Ok(())
    }

    pub fn routes(&self) -> Router {
        if self.in_demo {
            Router::new().route("/faults", put(set)).with_state(self.clone())
        } else {
            Router::new()
        }
    }

    /// Makes `routes` slow or failing whenever the switches say so.
    pub fn inject_faults(&self, routes: Router) -> Router {
        if self.in_demo { routes.layer(map_request_with_state(self.clone(), misbehave)) } else { routes }
    }

    /// Runs `work` until `stop`. While `paused` holds, the work is stopped as it would be at shutdown.
    pub async fn pausable<W: Future<Output = ()>>(
        &self,
        paused: fn(Faults) -> bool,
        stop: CancellationToken,
        work: impl Fn(CancellationToken) -> W,
    ) {
        while stop.run_until_cancelled(self.until(|faults| !paused(faults))).await.is_some() {
            let pause = stop.child_token();
            let watch = async {
                pause.run_until_cancelled(self.until(paused)).await;
                pause.cancel();
            };
            tokio::join!(work(pause.clone()), watch);
        }
    }

    async fn until(&self, holds: impl Fn(Faults) -> bool) {
        let mut changes = self.setting.subscribe();
        loop {
            let (_, end) = *changes.borrow_and_update();
            let ends_later = Instant::now() < end;
            if holds(self.current()) {
                return;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(end), if ends_later => {}
            }
        }
    }
}

async fn set(State(switches): State<Switches>, Json(faults): Json<Faults>) -> Result<Json<Faults>> {
    let seconds = faults.seconds.unwrap_or(DEFAULT_SECONDS);
    if seconds > MAX_SECONDS {
        return Err(Error::Invalid(format!("`seconds` must be {MAX_SECONDS} at most.")));
    }
    warn!(?faults, "demo faults set");
    switches.setting.send_replace((faults.clone(), Instant::now() + Duration::from_secs(seconds.into())));
    Ok(Json(faults))
}

async fn misbehave(State(switches): State<Switches>, request: Request) -> Result<Request> {
    let faults = switches.current();
    if faults.delay_ms > 0 {
        sleep(Duration::from_millis(faults.delay_ms.into())).await;
    }
    if faults.failing {
        return Err(Error::Unavailable("This service is failing on purpose, for a demo.".into()));
    }
    Ok(request)
}
