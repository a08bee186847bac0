//! What all the rate limits have in common.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

pub type Limiter = governor::DefaultKeyedRateLimiter<LimitKey>;

/// The address or user that a request counts against. It is a hash, so a long user id takes no more memory
/// than an address. The seed is random, so nobody can pick an id that collides with another user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LimitKey(u64);

impl LimitKey {
    pub fn of(client: impl Hash) -> Self {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(SEED.hash_one(client))
    }
}

/// Drops the clients that have their whole burst back, and returns how many clients remain.
pub fn forget_idle_clients(limiter: &Limiter) -> usize {
    limiter.retain_recent();
    limiter.shrink_to_fit();
    limiter.len()
}
