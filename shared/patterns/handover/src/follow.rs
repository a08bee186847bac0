//! The follower's loop: polls quickly while changes come, and slowly when they do not.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::feed::Found;
use crate::{Result, Slice};

/// Lets changes gather, so that a busy owner is asked for batches and not for single rows.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// How far an idle copy can lag, and what makes idle polling cheap.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

impl Slice {
    /// Keeps this side's copy up to date whenever the other side owns the slice. It outlives every outage.
    pub async fn follow(&self, stop: CancellationToken) {
        stop.run_until_cancelled(async {
            let mut pause = SHORTEST_PAUSE;
            let mut failing = false;
            loop {
                let outcome = self.copy().await;
                match &outcome {
                    Err(error) if !failing => warn!(slice = self.name, %error, "the copy is falling behind"),
                    Ok(_) if failing => info!(slice = self.name, "copying again"),
                    _ => {}
                }
                failing = outcome.is_err();
                pause = match outcome {
                    Ok(Found::More) => continue,
                    Ok(Found::Some) => SHORTEST_PAUSE,
                    Ok(Found::Nothing) | Err(_) => LONGEST_PAUSE.min(pause * 2),
                };
                tokio::time::sleep(pause).await;
            }
        })
        .await;
    }

    async fn copy(&self) -> Result<Found> {
        let state = self.state().await?;
        if state.owned || state.retired {
            return Ok(Found::Nothing);
        }
        let Some(cursor) = state.backfill else { return self.pull().await };
        // Either may hold a row whose parent only the other can bring, so a failure of one never stops the other.
        let page = self.copy_page(&cursor).await;
        let changes = self.pull().await;
        match (page, changes) {
            (Ok(()), _) | (_, Ok(Found::More)) => Ok(Found::More),
            (Err(error), _) => Err(error),
        }
    }
}
