//! The coordinator of the two-phase commit, its decision log, and recovery from it.

use std::time::Duration;

use sqlx::{PgConnection, PgPool};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};
use uuid::Uuid;

use crate::error::refused;
use crate::guard::Tx;
use crate::participant::{Finish, Prepare};
use crate::{Error, Peer, Result};

/// The longest that an attempt holds the slice's writes before it gives up.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// An outbox empties within milliseconds when its broker is up.
const DRAIN_CHECK: Duration = Duration::from_millis(5);
/// A side that takes longer to hear the decision is left to recovery.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);
/// A coordinator that is silent for this long is frozen. PostgreSQL ends its session, which lets recovery in.
const FROZEN_AFTER: &str = "6s";

/// A slice's two sides, as the coordinator reaches them.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    /// The slice's name.
    pub slice: &'a str,
    /// The side that takes the writes now.
    pub owner: &'a Peer,
    /// The side that keeps the copy.
    pub follower: &'a Peer,
}

/// Proof that the copies matched, which a hand-over needs. It comes from [`Sides::verify`].
pub struct Verified<'a>(Sides<'a>);

impl<'a> Sides<'a> {
    /// Compares the copies, and refuses with the reason unless they match. Writes go on meanwhile.
    pub async fn verify(self) -> Result<Verified<'a>> {
        let comparison = self.compare().await?;
        if comparison.different > 0 {
            return refused(comparison.to_string());
        }
        Ok(Verified(self))
    }

    /// Phase one. When it succeeds, neither side takes writes and both hold the same records.
    async fn prepare(self, id: Uuid) -> Result<()> {
        let Self { slice, owner, follower } = self;
        owner.call::<()>(slice, "prepare", &Prepare { id, own: false }).await?;
        follower.catch_up(slice).await?;
        while !owner.call::<bool>(slice, "drained", &()).await? {
            sleep(DRAIN_CHECK).await;
        }
        follower.call(slice, "prepare", &Prepare { id, own: true }).await
    }
}

impl Verified<'_> {
    /// Makes the follower the owner, and returns how long the writes were held.
    ///
    /// The decision is committed in `tx`, a transaction on `log`. So whatever the caller has written there,
    /// such as where to route requests, holds exactly if the hand-over does.
    pub async fn hand_over(self, log: &PgPool, mut tx: Tx) -> Result<Duration> {
        let Sides { slice, owner, follower } = self.0;
        if !take_turn(&mut tx, slice).await? {
            return refused("Another hand-over of the slice is under way.");
        }
        // What the follower fetches now, it need not fetch while the writes are held.
        follower.catch_up(slice).await?;

        let (id, started) = (Uuid::now_v7(), Instant::now());
        let prepared = timeout(LONGEST_PAUSE, self.0.prepare(id)).await.unwrap_or_else(|_| {
            refused(format!(
                "Within {LONGEST_PAUSE:?}, a side did not answer or the owner's feed and outbox did not drain."
            ))
        });
        let outcome = match prepared {
            Ok(()) => commit(log, tx, slice, id).await?,
            Err(error) => Err(error),
        };
        for side in [owner, follower] {
            if let Err(error) = finish(side, slice, id, outcome.is_ok()).await {
                warn!(slice, %id, %error, "a side has yet to hear the decision");
            }
        }
        outcome.map(|()| started.elapsed())
    }
}

/// Tries to log "commit". The inner result is the decision; the outer error means that it is not known.
async fn commit(log: &PgPool, mut tx: Tx, slice: &str, id: Uuid) -> Result<Result<()>> {
    let logged = async move {
        let insert =
            sqlx::query("insert into handover_decisions (id, slice, committed) values ($1, $2, true)");
        insert.bind(id).bind(slice).execute(&mut *tx).await?;
        tx.commit().await
    };
    match logged.await {
        // A commit whose reply was lost may have happened, so only the log can tell.
        Err(error) if !abort_unless_decided(log, slice, id).await? => Ok(Err(error.into())),
        _ => Ok(Ok(())),
    }
}

/// Ends the hand-overs that a crash left prepared on either side. Call it every second or two.
pub async fn recover(log: &PgPool, slice: &str, sides: [&Peer; 2]) -> Result<()> {
    // One side being down must not keep the other's writers waiting.
    let (first, second) =
        tokio::join!(recover_side(log, slice, sides[0]), recover_side(log, slice, sides[1]));
    first.and(second)
}

async fn recover_side(log: &PgPool, slice: &str, side: &Peer) -> Result<()> {
    for id in side.call::<Vec<Uuid>>(slice, "in-doubt", &()).await? {
        // Aborting a hand-over whose coordinator is alive would be safe, but none would ever succeed.
        if take_turn(&mut *log.acquire().await?, slice).await? {
            let committed = abort_unless_decided(log, slice, id).await?;
            finish(side, slice, id, committed).await?;
            info!(slice, %id, committed, "recovered a hand-over");
        }
    }
    Ok(())
}

/// Whether no other coordinator is at work on the slice. The turn lasts until the transaction ends.
async fn take_turn(tx: &mut PgConnection, slice: &str) -> Result<bool> {
    let query = sqlx::query_scalar(
        "select pg_try_advisory_xact_lock(handover_lock('coordinator ' || $1)),
                set_config('idle_in_transaction_session_timeout', $2, true)",
    );
    Ok(query.bind(slice).bind(FROZEN_AFTER).fetch_one(tx).await?)
}

/// Logs "abort" unless a decision is there, and returns whether the one that stands is "commit".
async fn abort_unless_decided(log: &PgPool, slice: &str, id: Uuid) -> Result<bool> {
    let query = sqlx::query_scalar(
        "insert into handover_decisions as decision (id, slice, committed) values ($1, $2, false)
         on conflict (id) do update set committed = decision.committed
         returning committed",
    );
    Ok(query.bind(id).bind(slice).fetch_one(log).await?)
}

/// Phase two.
async fn finish(side: &Peer, slice: &str, id: Uuid, commit: bool) -> Result<(), Error> {
    side.call_within(FINISH_TIMEOUT, slice, "finish", &Finish { id, commit }).await
}
