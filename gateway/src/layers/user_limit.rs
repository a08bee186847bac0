//! Applies the per-user rate limit, and the route's own.
//!
//! These use `governor` directly. A `tower_governor` layer has one quota and counts every request, but an
//! anonymous request has no user, and each route has a quota of its own or none.

use governor::clock::Clock;

use super::client::Client;
use super::{auth, route};
use crate::middleware::Request;
use crate::rate_limit::{LimitKey, Limiter};
use crate::refusal::Refusal;
use crate::state::State;

pub fn check(state: &State, request: &mut Request) -> Result<(), Refusal> {
    let user = auth::user(request).map(|user| user.key);
    if let Some(user) = user {
        count(&state.per_user, user, "from this user")?;
    }
    if let Some(limiter) = &route::of(request)?.limit {
        count(limiter, user.unwrap_or(Client::of(request).key), "to this route")?;
    }
    Ok(())
}

fn count(limiter: &Limiter, key: LimitKey, scope: &'static str) -> Result<(), Refusal> {
    let counted = limiter.check_key(&key);
    counted.map_err(|until| Refusal::TooMany { scope, wait: until.wait_time_from(limiter.clock().now()) })
}
