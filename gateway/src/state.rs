//! The settings in working form, and the chores that keep them current.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use http::HeaderValue;
use ipnet::IpNet;
use tokio::signal::unix::Signal;
use tokio::time::sleep;
use tracing::{error, info};

use crate::layers::metrics::Meter;
use crate::layers::rate_limit::Limit;
use crate::routes::Routes;
use crate::settings::{Cors, Settings};
use crate::tokens::Tokens;

/// The limits' memory holds the clients of about this long, however many there have been.
const FORGET_PERIOD: Duration = Duration::from_secs(5);
/// After a failed fetch of the keys.
const RETRY_PERIOD: Duration = Duration::from_secs(5);

pub struct Rules {
    pub routes: Routes,
    pub unrouted: Meter,
    pub per_ip: Limit,
    pub per_user: Limit,
    pub tokens: Option<Arc<Tokens>>,
    pub trusted_proxies: Vec<IpNet>,
    pub upstream_token: Option<HeaderValue>,
    pub cors: Option<Cors>,
}

impl Rules {
    pub fn new(settings: &Settings, previous: Option<&Self>) -> anyhow::Result<Self> {
        // The keys are kept, so that a reload during the provider's outage locks nobody out.
        let tokens = settings.auth.as_ref().map(|auth| {
            let kept =
                previous.and_then(|rules| rules.tokens.clone()).filter(|kept| kept.provider.auth == *auth);
            kept.map_or_else(|| Tokens::new(auth).map(Arc::new), Ok)
        });
        let upstream_token = settings.upstream_token_file.as_ref().map(|file| {
            read_secret(settings.file.with_file_name("").join(file.get_ref()))
                .map_err(|error| settings.fault(file, format!("upstream_token_file: {error:#}")))
        });
        Ok(Self {
            routes: Routes::new(settings)?,
            unrouted: Meter::new("other".to_owned()),
            per_ip: Limit::new(settings.limits.per_ip, "from this address"),
            per_user: Limit::new(settings.limits.per_user, "from this user"),
            tokens: tokens.transpose()?,
            trusted_proxies: settings.trusted_proxies.iter().map(|network| network.0).collect(),
            upstream_token: upstream_token.transpose()?,
            cors: settings.cors.clone(),
        })
    }
}

fn read_secret(file: PathBuf) -> anyhow::Result<HeaderValue> {
    let text = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let mut secret = HeaderValue::from_str(text.trim()).context("the token must be one line of text")?;
    ensure!(!secret.is_empty(), "{} is empty", file.display());
    secret.set_sensitive(true);
    Ok(secret)
}

pub async fn reload_on(mut hangups: Signal, config: PathBuf, rules: Arc<ArcSwap<Rules>>) {
    while hangups.recv().await.is_some() {
        match Settings::read(&config).and_then(|settings| Rules::new(&settings, Some(&rules.load()))) {
            Ok(new) => {
                rules.store(Arc::new(new));
                info!("the settings were reloaded");
            }
            Err(error) => error!("the old settings stay in force: {error:#}"),
        }
    }
}

pub async fn refresh_keys(rules: Arc<ArcSwap<Rules>>) {
    loop {
        let mut pause = RETRY_PERIOD;
        let tokens = rules.load().tokens.clone();
        if let Some(tokens) = tokens {
            let period = Duration::from_secs(tokens.provider.auth.refresh_seconds.get().into());
            pause = if tokens.refresh().await { period } else { period.min(RETRY_PERIOD) };
        }
        sleep(pause).await;
    }
}

pub async fn forget_idle_clients(rules: Arc<ArcSwap<Rules>>) {
    loop {
        sleep(FORGET_PERIOD).await;
        let rules = rules.load();
        let limits =
            rules.routes.iter().flat_map(|route| &route.limit).chain([&rules.per_ip, &rules.per_user]);
        let clients: usize = limits.map(Limit::forget_idle_clients).sum();
        metrics::gauge!("gateway_rate_limit_keys").set(clients as f64);
    }
}
