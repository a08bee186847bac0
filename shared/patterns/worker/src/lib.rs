#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::sync::Notify;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

const DEFAULT_PAUSE: Duration = Duration::from_secs(1);
/// A worker that keeps failing says so this often, so that an outage does not flood the log.
const WARN_EVERY: Duration = Duration::from_secs(30);

/// A background loop. It runs one round of work after another, with a pause between them.
#[derive(Clone)]
pub struct Worker {
    name: String,
    deadline: Duration,
    shortest_pause: Duration,
    longest_pause: Duration,
    next_pause: Duration,
    wake_up: WakeUp,
    wake_up_delay: Duration,
}

/// What a round found, which decides the pause before the next one. A round that returns `()` found nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// No work. The pause doubles, up to the longest.
    Nothing,
    /// Work, which is now done. The next round follows the shortest pause.
    Some,
    /// More work than one round takes. The next round starts at once.
    More,
}

/// Ends a worker's pause early. It only saves time: the next round would find the work anyway.
#[derive(Clone, Debug, Default)]
pub struct WakeUp(Arc<Notify>);

impl Worker {
    /// `name` labels the log lines and the gauge. A round that takes longer than `deadline` is dropped, and has failed.
    pub fn new(name: impl Into<String>, deadline: Duration) -> Self {
        Self {
            name: name.into(),
            deadline,
            shortest_pause: DEFAULT_PAUSE,
            longest_pause: DEFAULT_PAUSE,
            next_pause: DEFAULT_PAUSE,
            wake_up: WakeUp::default(),
            wake_up_delay: Duration::ZERO,
        }
    }

    /// Pauses equally long after every round. The default is one second.
    pub fn every(self, pause: Duration) -> Self {
        self.backing_off(pause, pause)
    }

    /// Polls quickly while there is work, and more and more slowly while there is none.
    /// The pause grows by doubling, so the shortest must not be zero.
    pub fn backing_off(self, shortest_pause: Duration, longest_pause: Duration) -> Self {
        Self { shortest_pause, longest_pause, next_pause: shortest_pause, ..self }
    }

    /// Lets `wake_up` end a pause.
    pub fn woken_by(self, wake_up: &WakeUp) -> Self {
        Self { wake_up: wake_up.clone(), ..self }
    }

    /// Starts a round only this long after a wake-up. That gives the waker's transaction time to commit, and lets
    /// one round serve a burst of wake-ups.
    pub fn wake_up_delay(self, wake_up_delay: Duration) -> Self {
        Self { wake_up_delay, ..self }
    }

    /// Runs `round` again and again, through any failure. After `stop`, it returns once the current round has ended.
    pub async fn run<R, F, E>(mut self, stop: CancellationToken, mut round: impl FnMut() -> R)
    where
        R: Future<Output = Result<F, E>>,
        F: Into<Found>,
        E: Display,
    {
        // A worker that never succeeds must show in the metrics too, at zero.
        self.last_success().set(0);
        let _on_exit = SetsNan(self.last_success());
        let mut warned_at: Option<Instant> = None;
        while !stop.is_cancelled() {
            let found = match self.round(round()).await {
                Ok(Ok(found)) => Ok(found.into()),
                Ok(Err(error)) => Err(format!("{error:#}")),
                Err(_) => Err(format!("it did not end within {:?}", self.deadline)),
            };
            match found {
                Ok(found) => {
                    if warned_at.take().is_some() && !stop.is_cancelled() {
                        info!(worker = self.name, "background work succeeds again");
                    }
                    stop.run_until_cancelled(self.pause(found)).await;
                }
                Err(error) => {
                    if warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
                        warn!(worker = self.name, "background work failed, and will be tried again: {error}");
                        warned_at = Some(Instant::now());
                    }
                    // A wake-up does not end this pause, or every request would hammer a database that is down.
                    stop.run_until_cancelled(sleep(self.longest_pause)).await;
                }
            }
        }
    }

    /// Runs one round within the deadline, and sets the gauge if it succeeds.
    ///
    /// This and [`Worker::pause`] are for a loop of your own, such as one that must end at its first failure.
    pub async fn round<T, E>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<Result<T, E>, Elapsed> {
        let result = timeout(self.deadline, work).await?;
        if result.is_ok() {
            self.last_success().set(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        }
        Ok(result)
    }

    /// Waits until the next round is due, after a round that found `found`.
    pub async fn pause(&mut self, found: Found) {
        if found != Found::Nothing {
            self.next_pause = self.shortest_pause;
        }
        if found == Found::More {
            return;
        }
        if timeout(self.next_pause, self.wake_up.0.notified()).await.is_err() {
            self.next_pause = self.longest_pause.min(self.next_pause.saturating_mul(2));
            return;
        }
        // A wake-up can come just before its transaction commits, so if this round finds nothing the next is soon.
        self.next_pause = self.shortest_pause;
        if !self.wake_up_delay.is_zero() {
            sleep(self.wake_up_delay).await;
        }
    }

    fn last_success(&self) -> metrics::Gauge {
        metrics::gauge!("worker_last_success_timestamp_seconds", "worker" => self.name.clone())
    }
}

/// A worker that was stopped, such as a retired consumer's, must not look like one that has stalled.
struct SetsNan(metrics::Gauge);

impl Drop for SetsNan {
    fn drop(&mut self) {
        self.0.set(f64::NAN);
    }
}

impl WakeUp {
    /// Says that there is new work. During a round, it ends the pause that follows.
    pub fn wake(&self) {
        self.0.notify_one();
    }
}

impl From<()> for Found {
    fn from((): ()) -> Self {
        Self::Nothing
    }
}
