//! The coordinator's decision log, and recovery from it after a crash.

use pg::Tx;
use sqlx::{PgConnection, PgPool};
use tracing::info;
use uuid::Uuid;

use crate::error::refused;
use crate::{Peer, Result};

/// PostgreSQL ends the session of a coordinator that is silent for this long. That frees its lock for recovery.
const FROZEN_AFTER: &str = "6s";

/// Ends the hand-overs that a crash left prepared on either side. Call it every second or two.
pub async fn recover(log: &PgPool, slice: &str, sides: [&Peer; 2]) -> Result<()> {
    // One side being down must not keep the other's writers waiting.
    let (first, second) =
        tokio::join!(recover_side(log, slice, sides[0]), recover_side(log, slice, sides[1]));
    first.and(second)
}

async fn recover_side(log: &PgPool, slice: &str, side: &Peer) -> Result<()> {
    for id in side.call::<Vec<Uuid>>(slice, "in-doubt", &()).await? {
        // A live coordinator holds the lock, and is left to finish. Without this check, recovery would abort
        // hand-overs that are going well.
        if try_lock(&mut *log.acquire().await?, slice).await? {
            let committed = abort_unless_decided(log, slice, id).await?;
            side.finish(slice, id, committed).await?;
            info!(slice, %id, committed, "recovered a hand-over");
        }
    }
    Ok(())
}

/// Tries to log "commit". `Ok(Ok)` means that it is logged, and `Ok(Err)` that "abort" is logged in its place.
/// `Err` means that the log cannot be reached, so the decision is unknown and the sides must be told nothing.
pub async fn log_commit(log: &PgPool, mut tx: Tx, slice: &str, id: Uuid) -> Result<Result<()>> {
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

/// Makes this the slice's only coordinator until `tx` ends, or refuses.
pub async fn lock(tx: &mut Tx, slice: &str) -> Result<()> {
    if try_lock(tx, slice).await? { Ok(()) } else { refused("Another hand-over of the slice is under way.") }
}

async fn try_lock(tx: &mut PgConnection, slice: &str) -> Result<bool> {
    let query = sqlx::query_scalar(
        "select pg_try_advisory_xact_lock(handover_lock('coordinator ' || $1)),
                set_config('idle_in_transaction_session_timeout', $2, true)",
    );
    Ok(query.bind(slice).bind(FROZEN_AFTER).fetch_one(tx).await?)
}

/// Logs "abort" unless a decision is already logged. Returns `true` if the logged decision is "commit".
async fn abort_unless_decided(log: &PgPool, slice: &str, id: Uuid) -> Result<bool> {
    let query = sqlx::query_scalar(
        "insert into handover_decisions as decision (id, slice, committed) values ($1, $2, false)
         on conflict (id) do update set committed = decision.committed
         returning committed",
    );
    Ok(query.bind(id).bind(slice).fetch_one(log).await?)
}
