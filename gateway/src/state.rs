//! What the layers share, built from the settings, and the background tasks that keep it current.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use http::HeaderValue;
use ipnet::IpNet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use worker::Worker;

use crate::layers::ip_limit::{self, IpLimit};
use crate::layers::metrics::RouteMetrics;
use crate::rate_limit::{self, Limiter};
use crate::routes::Routes;
use crate::settings::{Cors, Settings};
use crate::tokens::Verifier;

/// How often the rate limiters drop idle clients. Their memory is bounded by the clients seen in this time.
const FORGET_PERIOD: Duration = Duration::from_secs(5);
/// The longest wait before a failed fetch of the keys is retried.
const RETRY_PERIOD: Duration = Duration::from_secs(5);
/// Room to wait for another fetch of the keys to end, and then to fetch them.
const ROUND_DEADLINE: Duration = Duration::from_secs(15);

pub struct State {
    pub routes: Routes,
    /// For requests that match no route.
    pub unrouted: Arc<RouteMetrics>,
    pub per_ip: Arc<IpLimit>,
    pub per_user: Limiter,
    /// `None` only if every route is public.
    pub verifier: Option<Arc<Verifier>>,
    pub trusted_proxies: Arc<[IpNet]>,
    pub upstream_token: Option<HeaderValue>,
    pub cors: Option<Cors>,
    pub exports_spans: bool,
}

impl State {
    pub fn new(settings: &Settings, exports_spans: bool) -> anyhow::Result<Self> {
        let upstream_token = settings.upstream_token_file.as_ref().map(|file| {
            read_secret(settings.file.with_file_name("").join(file.get_ref()))
                .map_err(|error| settings.error_at(file, format!("upstream_token_file: {error:#}")))
        });
        Ok(Self {
            routes: Routes::new(settings)?,
            unrouted: RouteMetrics::new("other".to_owned()),
            per_ip: Arc::new(ip_limit::new(settings.limits.per_ip)),
            per_user: Limiter::keyed(settings.limits.per_user.0),
            verifier: settings.auth.as_ref().map(Verifier::new).transpose()?.map(Arc::new),
            trusted_proxies: settings.trusted_proxies.iter().map(|network| network.0).collect(),
            upstream_token: upstream_token.transpose()?,
            cors: settings.cors.clone(),
            exports_spans,
        })
    }

    /// If `[auth]` is unchanged, the fetched keys are kept. A reload during an outage of the identity
    /// provider would otherwise lock every user out.
    pub fn reloaded(&self, settings: &Settings) -> anyhow::Result<Self> {
        let new = Self::new(settings, self.exports_spans)?;
        let kept = self.verifier.clone().filter(|old| Some(&old.provider.auth) == settings.auth.as_ref());
        Ok(Self { verifier: kept.or(new.verifier), ..new })
    }
}

fn read_secret(file: PathBuf) -> anyhow::Result<HeaderValue> {
    let text = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let mut secret = HeaderValue::from_str(text.trim()).context("the token must be one line of text")?;
    ensure!(!secret.is_empty(), "{} is empty", file.display());
    secret.set_sensitive(true);
    Ok(secret)
}

/// It sets its own pauses, because a reload can change `refresh_seconds`.
pub async fn refresh_keys(latest: Arc<ArcSwap<State>>) {
    let worker = Worker::new("refresh-keys", ROUND_DEADLINE);
    loop {
        let mut pause = RETRY_PERIOD;
        let verifier = latest.load().verifier.clone();
        if let Some(verifier) = verifier {
            let period = Duration::from_secs(verifier.provider.auth.refresh_seconds.get().into());
            let is_fetched = matches!(worker.round(verifier.refresh()).await, Ok(Ok(())));
            pause = if is_fetched { period } else { period.min(RETRY_PERIOD) };
        }
        sleep(pause).await;
    }
}

/// Neither `governor` nor `tower_governor` forgets a client unless it is told to.
pub async fn forget_idle_clients(latest: Arc<ArcSwap<State>>, stop: CancellationToken) {
    let round = || async {
        let state = latest.load();
        let per_route = state.routes.iter().flat_map(|route| &route.limit);
        let limiters = per_route.chain([state.per_ip.limiter(), &state.per_user]);
        let clients: usize = limiters.map(rate_limit::forget_idle_clients).sum();
        metrics::gauge!("gateway_rate_limit_keys").set(clients as f64);
        anyhow::Ok(())
    };
    Worker::new("forget-clients", ROUND_DEADLINE).every(FORGET_PERIOD).run(stop, round).await;
}
