//! A cap on one kind of costly work, so that a flood of it leaves room for everything else.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// Limits how many pieces of one kind of work run at once. Keep it in a `static` or an `Arc`.
#[derive(Debug)]
pub struct Bulkhead {
    work: &'static str,
    permits: usize,
    longest_wait: Duration,
    /// Made at first use, because a `const fn` cannot make an `Arc`.
    semaphore: OnceLock<Arc<Semaphore>>,
}

impl Bulkhead {
    /// `work` is a plural for the error's message, such as "imports". A `longest_wait` of zero refuses
    /// at once. Keep it shorter than your callers' timeouts, so that they get the refusal.
    pub const fn new(work: &'static str, permits: usize, longest_wait: Duration) -> Self {
        Self { work, permits, longest_wait, semaphore: OnceLock::new() }
    }

    /// Waits for a permit, first come, first served. Hold it for as long as the work runs.
    pub async fn enter(&self) -> Result<BulkheadPermit, BulkheadFull> {
        let semaphore = self.semaphore.get_or_init(|| Arc::new(Semaphore::new(self.permits))).clone();
        let permit = if self.longest_wait.is_zero() {
            semaphore.try_acquire_owned().ok()
        } else {
            timeout(self.longest_wait, semaphore.acquire_owned()).await.ok().and_then(Result::ok)
        };
        permit.map(|_permit| BulkheadPermit { _permit }).ok_or(BulkheadFull { work: self.work })
    }
}

/// The right to run one piece of work, until this is dropped. If the work runs in a spawned or blocking
/// task, move the permit into that task: the task goes on after its caller has been cancelled.
#[derive(Debug)]
#[must_use]
pub struct BulkheadPermit {
    _permit: OwnedSemaphorePermit,
}

/// No permit became free within the bulkhead's longest wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Too many {work} are running. Try again soon.")]
pub struct BulkheadFull {
    work: &'static str,
}
