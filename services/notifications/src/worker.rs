//! Works off a table that is used as a queue: at once when there is work, and seldom looking when not.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

/// About the time from a nudge to its transaction's commit.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

/// How soon a retry that is due, or the work of a replica that died, is found.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Worker(Arc<Notify>);

impl Worker {
    /// Says that work is about to be committed. It only saves time: all work is found without it.
    pub fn nudge(&self) {
        self.0.notify_one();
    }

    /// Runs `round`, which says whether it found work, again and again. A stop lets the round in hand end.
    pub async fn run<F>(&self, stop: CancellationToken, round: impl Fn() -> F)
    where
        F: Future<Output = anyhow::Result<bool>>,
    {
        let mut pause = SHORTEST_PAUSE;
        while !stop.is_cancelled() {
            match round().await {
                Ok(true) => pause = SHORTEST_PAUSE,
                Ok(false) => tokio::select! {
                    () = sleep(pause) => pause = LONGEST_PAUSE.min(pause * 2),
                    () = self.0.notified() => pause = SHORTEST_PAUSE,
                    () = stop.cancelled() => {}
                },
                Err(error) => {
                    warn!("background work failed, and will be tried again: {error:#}");
                    stop.run_until_cancelled(sleep(LONGEST_PAUSE)).await;
                }
            }
        }
    }
}
