//! The follower's loop: polls quickly while changes come, and slowly when they do not.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use worker::{Found, Worker};

use crate::{Result, Slice};

/// Lets changes gather, so that a busy owner is asked for batches and not for single rows.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// An idle follower polls this often, so a change after a quiet time arrives this much later.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A round makes up to three calls to the owner, of at most 10 s each, and may wait for a hand-over.
const ROUND_DEADLINE: Duration = Duration::from_secs(60);

impl Slice {
    /// Keeps this side's copy up to date whenever the other side owns the slice. It runs through any outage.
    pub async fn follow(&self, stop: CancellationToken) {
        let worker = Worker::new(format!("follow-{}", self.name), ROUND_DEADLINE);
        let worker = worker.backing_off(SHORTEST_PAUSE, LONGEST_PAUSE).woken_by(&self.wake_up);
        // A round is safe to drop at any point, so shutdown does not wait for an owner that is frozen.
        stop.run_until_cancelled(worker.run(stop.clone(), || self.copy())).await;
    }

    async fn copy(&self) -> Result<Found> {
        let state = self.state().await?;
        if state.owned || state.retired {
            return Ok(Found::Nothing);
        }
        let Some(cursor) = state.backfill else { return self.pull().await };
        // Both run even if one fails. A page may hold an episode whose new show is still in the feed, and the feed
        // may hold an episode whose old show is on a later page. Each breaks a foreign key until the other has run.
        let page = self.copy_page(&cursor).await;
        let changes = self.pull().await;
        match (page, changes) {
            (Ok(()), _) | (_, Ok(Found::More)) => Ok(Found::More),
            (Err(error), _) => Err(error),
        }
    }
}
