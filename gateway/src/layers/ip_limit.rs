//! Limits the rate of requests from each client address, with `tower_governor`.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use governor::middleware::NoOpMiddleware;
use tower_governor::governor::{GovernorConfig, GovernorConfigBuilder};
use tower_governor::key_extractor::KeyExtractor;
use tower_governor::{GovernorError, GovernorLayer};

use super::client::Client;
use crate::rate_limit::LimitKey;
use crate::refusal::Refusal;
use crate::settings::Rate;

/// Holds the counters, which all connections share.
pub type IpLimit = GovernorConfig<ByClient, NoOpMiddleware>;

pub fn layer(limit: &Arc<IpLimit>) -> GovernorLayer<ByClient, NoOpMiddleware, Body> {
    GovernorLayer::new(limit.clone()).error_handler(|error| match error {
        GovernorError::TooManyRequests { wait_time, .. } => {
            // tower_governor rounds down, so it would tell a client that must wait 0.9 s to retry at once.
            let wait = Duration::from_secs(wait_time + 1);
            Refusal::TooMany { scope: "from this address", wait }.into()
        }
        other => other.into(),
    })
}

pub fn new(Rate(quota): Rate) -> IpLimit {
    let mut limit = GovernorConfigBuilder::default().key_extractor(ByClient);
    limit.period(quota.replenish_interval()).burst_size(quota.burst_size().get());
    limit.finish().expect("a quota's period and burst are above zero")
}

/// In place of tower_governor's `SmartIpKeyExtractor`, which believes any client's `X-Forwarded-For`.
#[derive(Clone)]
pub struct ByClient;

impl KeyExtractor for ByClient {
    type Key = LimitKey;

    fn extract<B>(&self, request: &http::Request<B>) -> Result<LimitKey, GovernorError> {
        Ok(Client::of(request).key)
    }
}
