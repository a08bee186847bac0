//! The write guard: a transaction during which the slice cannot change hands.

use std::time::Duration;

use pg::Tx;
use tokio::time::{Instant, sleep};

use crate::{Error, Result, Slice};

/// Longer than a hand-over may hold the writes, so that only a crash makes a writer give up.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// How often a waiting writer asks again. Much more often, and many waiting writers would slow the hand-over.
const RETRY: Duration = Duration::from_millis(15);

impl Slice {
    /// Opens a transaction that may write the slice, or fails with [`Error::NotOwner`].
    ///
    /// During a hand-over it waits for the outcome.
    pub async fn begin(&self) -> Result<Tx> {
        let (tx, owned) = self.begin_guarded().await?;
        if owned { Ok(tx) } else { Err(Error::NotOwner(self.name)) }
    }

    /// Opens a transaction that may write the copy, unless this side has become the owner.
    pub(crate) async fn begin_copy(&self) -> Result<Option<Tx>> {
        let (tx, owned) = self.begin_guarded().await?;
        Ok((!owned).then_some(tx))
    }

    /// Opens a transaction with a shared lock that keeps hand-overs out, and says whether this side owns the slice.
    async fn begin_guarded(&self) -> Result<(Tx, bool)> {
        let deadline = Instant::now() + LONGEST_WAIT;
        while Instant::now() < deadline {
            let mut tx = self.db.begin().await?;
            let guard = sqlx::query_scalar("select handover_guard($1)").bind(self.name);
            if let Some(owned) = guard.fetch_one(&mut *tx).await? {
                return Ok((tx, owned));
            }
            // Waiting inside the database would fill the pool, and the hand-over needs a connection to end.
            tx.rollback().await?;
            sleep(RETRY).await;
        }
        Err(Error::Paused(self.name))
    }
}
