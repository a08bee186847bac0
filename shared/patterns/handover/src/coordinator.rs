//! Two-phase commit: both sides prepare to swap roles, the coordinator logs its decision, and both obey it.

use std::time::Duration;

use pg::Tx;
use sqlx::PgPool;
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use crate::error::too_slow;
use crate::{Result, Sides, Verified, decisions};

/// The longest that phase one may hold the slice's writes before the hand-over is aborted.
const PREPARE_TIMEOUT: Duration = Duration::from_secs(3);

impl Verified<'_> {
    /// Makes the follower the owner, and returns how long the writes were held.
    ///
    /// The decision is committed in `tx`, a transaction on `log`. So whatever the caller has written there,
    /// such as where to route requests, takes effect only if the hand-over does.
    pub async fn hand_over(self, log: &PgPool, mut tx: Tx) -> Result<Duration> {
        let Sides { slice, owner, follower } = self.0;
        decisions::lock(&mut tx, slice).await?;
        follower.catch_up(slice).await?; // Leaves less to copy while the writes are held.
        let (id, started) = (Uuid::now_v7(), Instant::now());

        // Phase one. A side that has prepared takes no writes, and can still commit or abort after a crash.
        let prepare = async {
            owner.prepare_to_give(slice, id).await?;
            self.0.drain().await?;
            follower.prepare_to_take(slice, id).await
        };
        // The decision is "commit" once the log says so. With no such entry, it is "abort".
        let decision = match timeout(PREPARE_TIMEOUT, prepare).await {
            Ok(Ok(())) => decisions::log_commit(log, tx, slice, id).await?,
            Ok(Err(error)) => Err(error),
            Err(_) => Err(too_slow(PREPARE_TIMEOUT)),
        };
        // Phase two. If a side misses this, or the coordinator dies, `recover` tells it from the log.
        for side in [owner, follower] {
            side.announce(slice, id, decision.is_ok()).await;
        }
        decision.map(|()| started.elapsed())
    }
}
