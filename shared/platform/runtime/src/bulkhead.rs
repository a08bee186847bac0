//! A cap on one kind of costly work, so that a flood of it leaves the service room for the rest.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::{Error, Result};

pub struct Bulkhead {
    work: &'static str,
    places: Semaphore,
    longest_wait: Duration,
}

impl Bulkhead {
    /// `work` is a plural, such as "imports". Keep the wait under the proxies' timeouts, which trip their breakers.
    pub const fn new(work: &'static str, places: usize, longest_wait: Duration) -> Self {
        Self { work, places: Semaphore::const_new(places), longest_wait }
    }

    /// Waits for a place, which is held until it is dropped, or refuses with a 503.
    pub async fn enter(&self) -> Result<SemaphorePermit<'_>> {
        let place = timeout(self.longest_wait, self.places.acquire()).await.ok().and_then(Result::ok);
        place
            .ok_or_else(|| Error::Unavailable(format!("Too many {} are running. Try again soon.", self.work)))
    }
}
