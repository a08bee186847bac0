#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod bulkhead;
mod circuit;
mod layer;
mod replicas;
mod tracker;
mod window;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use bulkhead::{Bulkhead, BulkheadFull, BulkheadPermit};
pub use layer::{BreakerLayer, Guarded};
pub use replicas::Replicas;
use tracker::Tracker;

/// Guards the calls to one other service. Clones share their state.
#[derive(Clone, Debug)]
pub struct Breaker(Arc<Mutex<Tracker>>);

impl Breaker {
    /// A closed breaker. `name` labels its logs and its `breaker_state` gauge.
    pub fn new(name: impl Into<String>, settings: Settings) -> Self {
        Self(Arc::new(Mutex::new(Tracker::new(name.into(), settings))))
    }

    /// Runs `call` unless the breaker refuses it. `is_failure` says whether the output counts against
    /// the other service. Put the timeout inside `call`: a call that is dropped counts as nothing.
    pub async fn call<T>(
        &self,
        call: impl Future<Output = T>,
        is_failure: impl FnOnce(&T) -> bool,
    ) -> Result<T, Refused> {
        let permit = self.admit()?;
        let output = call.await;
        if is_failure(&output) {
            permit.failed()
        } else {
            permit.succeeded()
        }
        Ok(output)
    }

    /// Asks for a permit to make one call, whose result you then report. Use it in place of [`call`](Self::call)
    /// to keep a refused request for another replica, or when some results must count as nothing, such as a
    /// client that hangs up.
    pub fn admit(&self) -> Result<Permit<'_>, Refused> {
        let generation = self.tracker().admit()?;
        Ok(Permit { breaker: self, generation, failed: None })
    }

    /// The state that a call would meet now.
    pub fn state(&self) -> State {
        self.tracker().state()
    }

    fn tracker(&self) -> MutexGuard<'_, Tracker> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// When a breaker opens, and how it closes again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// This many failures within `window` open the breaker. Default 5.
    pub failures: usize,
    /// If set, this opens the breaker, and `failures` is not used. Default `None`.
    pub failure_rate: Option<FailureRate>,
    /// How long a call's result counts. Default 30 s, which is long enough for five slow timeouts in a row.
    pub window: Duration,
    /// How long an open breaker refuses every call. Default 5 s.
    pub pause: Duration,
    /// How many trial calls may run at once after the pause. Default 3.
    pub probes: usize,
    /// The most calls that may run at once. It bounds what a frozen service ties up before the first
    /// timeout. Default 256.
    pub max_in_flight: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            failures: 5,
            failure_rate: None,
            window: Duration::from_secs(30),
            pause: Duration::from_secs(5),
            probes: 3,
            max_in_flight: 256,
        }
    }
}

/// Opens a breaker on the share of calls that fail. It suits a busy caller, for whom a few failures are normal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailureRate {
    /// A failure opens the breaker if at least this share of the window's calls failed: 1 to 100.
    pub percent: u8,
    /// The breaker stays closed while the window holds fewer calls, so one failure in two calls is no outage.
    pub min_calls: usize,
}

/// What a breaker does with the next call. The number is the value of the `breaker_state` gauge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Calls pass.
    Closed = 0,
    /// A few trial calls pass, and the first to end decides.
    HalfOpen = 1,
    /// Calls are refused.
    Open = 2,
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            State::Closed => "closed",
            State::HalfOpen => "half-open",
            State::Open => "open",
        })
    }
}

/// Why a call was not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    /// The breaker is open, or half-open with all its trial calls running.
    #[error("the circuit breaker is open")]
    Open {
        /// When it is worth asking again.
        retry_after: Duration,
    },
    /// `max_in_flight` calls are running.
    #[error("too many calls are in flight")]
    Full,
}

/// Permission to make one call. If it is dropped with no result, the call counts as neither success nor failure.
#[derive(Debug)]
#[must_use]
pub struct Permit<'a> {
    breaker: &'a Breaker,
    generation: u64,
    failed: Option<bool>,
}

impl Permit<'_> {
    /// The other service answered.
    pub fn succeeded(mut self) {
        self.failed = Some(false);
    }

    /// The other service failed.
    pub fn failed(mut self) {
        self.failed = Some(true);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.breaker.tracker().finish(self.generation, self.failed);
    }
}
