//! Rate limits, by address and by user.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, RateLimiter};

use crate::refusal::Refusal;
use crate::settings::Rate;

/// Whom a request is counted against. It is a hash, so a long user id costs no more memory than an address.
/// The hash is seeded at start, so nobody can pick an id that shares another's allowance.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    pub fn of(client: impl Hash) -> Self {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(SEED.hash_one(client))
    }
}

pub struct Limit {
    limiter: DefaultKeyedRateLimiter<Key>,
    /// Ends the sentence "Too many requests".
    scope: &'static str,
}

impl Limit {
    pub fn new(rate: Rate, scope: &'static str) -> Self {
        Self { limiter: RateLimiter::keyed(rate.0), scope }
    }

    pub fn check(&self, key: Key) -> Result<(), Refusal> {
        self.limiter.check_key(&key).map_err(|not_until| Refusal::TooMany {
            scope: self.scope,
            wait: not_until.wait_time_from(self.limiter.clock().now()),
        })
    }

    /// Forgets the clients whose allowance is whole again, and says how many are left.
    pub fn forget_idle_clients(&self) -> usize {
        self.limiter.retain_recent();
        self.limiter.shrink_to_fit();
        self.limiter.len()
    }
}
