#![doc = include_str!("../README.md")]

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::sync::Notify;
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
    wake_up: WakeUp,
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
#[derive(Clone, Default)]
pub struct WakeUp(Arc<Notify>);

impl Worker {
    /// `name` labels the log lines and the gauge. A round that takes longer than `deadline` is dropped, and has failed.
    pub fn new(name: impl Into<String>, deadline: Duration) -> Self {
        let (name, wake_up) = (name.into(), WakeUp::default());
        Self { name, deadline, shortest_pause: DEFAULT_PAUSE, longest_pause: DEFAULT_PAUSE, wake_up }
    }

    /// Pauses equally long after every round. The default is one second.
    pub fn every(self, pause: Duration) -> Self {
        self.backing_off(pause, pause)
    }

    /// Polls quickly while there is work, and more and more slowly while there is none.
    pub fn backing_off(self, shortest_pause: Duration, longest_pause: Duration) -> Self {
        Self { shortest_pause, longest_pause, ..self }
    }

    /// Lets `wake_up` end a pause.
    pub fn woken_by(self, wake_up: &WakeUp) -> Self {
        Self { wake_up: wake_up.clone(), ..self }
    }

    /// Runs `round` again and again, through any failure. After `stop`, it returns once the current round has ended.
    pub async fn run<R, F, E>(self, stop: CancellationToken, mut round: impl FnMut() -> R)
    where
        R: Future<Output = Result<F, E>>,
        F: Into<Found>,
        E: Display,
    {
        let mut health = Health::of(&self.name);
        let mut pause = self.shortest_pause;
        while !stop.is_cancelled() {
            let found = match timeout(self.deadline, round()).await {
                Ok(Ok(found)) => Ok(found.into()),
                Ok(Err(error)) => Err(format!("{error:#}")),
                Err(_) => Err(format!("it did not end within {:?}", self.deadline)),
            };
            health.record(&found);
            match found {
                Ok(Found::More) => pause = self.shortest_pause,
                Ok(Found::Some) => pause = self.rest(self.shortest_pause, &stop).await,
                Ok(Found::Nothing) => pause = self.rest(pause, &stop).await,
                // A wake-up does not end this pause, or every request would hammer a database that is down.
                Err(_) => drop(stop.run_until_cancelled(sleep(self.longest_pause)).await),
            }
        }
    }

    /// Waits out `pause`, and returns the pause to take if the next round finds nothing.
    async fn rest(&self, pause: Duration, stop: &CancellationToken) -> Duration {
        match stop.run_until_cancelled(timeout(pause, self.wake_up.0.notified())).await {
            // A wake-up can come just before its transaction commits, so the worker looks again soon.
            Some(Ok(())) => self.shortest_pause,
            _ => self.longest_pause.min(pause * 2),
        }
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

/// Tells the log and the metrics how a worker's rounds end.
struct Health<'a> {
    worker: &'a str,
    last_success: metrics::Gauge,
    warned_at: Option<Instant>,
}

impl<'a> Health<'a> {
    fn of(worker: &'a str) -> Self {
        let last_success =
            metrics::gauge!("worker_last_success_timestamp_seconds", "worker" => worker.to_owned());
        Self { worker, last_success, warned_at: None }
    }

    fn record(&mut self, round: &Result<Found, String>) {
        match round {
            Ok(_) => {
                self.last_success.set(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
                if self.warned_at.take().is_some() {
                    info!(worker = self.worker, "background work succeeds again");
                }
            }
            Err(error) if self.warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) => {
                warn!(worker = self.worker, "background work failed, and will be tried again: {error}");
                self.warned_at = Some(Instant::now());
            }
            Err(_) => {}
        }
    }
}
