//! Moves a slice from one phase to another. A move that changes its owner is a hand-over.

use std::time::Duration;

use contracts::strangler::{Phase, PhaseChange};
use runtime::{Error, Result};
use tokio::time::sleep;
use tracing::{debug, info, warn};

use crate::phases::Routing;
use crate::shadow;
use crate::slice_router::SliceRouter;

/// After a crash in mid-hand-over, this is how long the slice's writers may wait beyond the restart.
pub const RECOVER_EVERY: Duration = Duration::from_secs(2);
const DEFAULT_PERCENT: u8 = 10;
const FIRST_START_RETRY: Duration = Duration::from_millis(500);

/// Returns once the phase holds in every replica.
pub async fn change(router: &SliceRouter, asked: PhaseChange) -> Result<()> {
    let (from, to) = (router.phases.stored().await?, routing_for(asked)?);
    if from == to {
        return Ok(());
    }
    let sides = router.sides(from.phase);
    let verified = match (from.phase, to.phase) {
        (Phase::Retired, _) => {
            return Err(Error::Conflict("The slice is retired, which cannot be undone.".into()));
        }
        (from, Phase::Retired) if from != Phase::Service => {
            return Err(Error::Conflict(format!(
                "Only a slice in phase `service` can be retired, not one in `{from}`."
            )));
        }
        (from, to) if from.monolith_owns() != to.monolith_owns() => Some(sides.verify().await?),
        (Phase::Legacy | Phase::Shadow, Phase::Canary) => sides.check_copying().await.map(|()| None)?,
        _ => None,
    };
    router.phases.announce_change().await?;

    let mut tx = router.db.begin().await?;
    let changed = sqlx::query(
        "update slices set phase = $3, percent = $4, starts_in_legacy = false where name = $1 and phase = $2",
    );
    let changed = changed.bind(sides.slice).bind(from.phase).bind(to.phase).bind(i16::from(to.percent));
    if changed.execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(Error::Conflict("Someone else has just changed the slice's phase.".into()));
    }
    match to.phase {
        Phase::Shadow => shadow::clear_report(&mut tx, sides.slice).await?,
        Phase::Retired => sides.owner.retire(sides.slice).await?,
        _ => {}
    }
    let held = match verified {
        // The new phase and the decision commit together.
        Some(verified) => Some(verified.hand_over(&router.db, tx).await?),
        None => tx.commit().await.map(|()| None)?,
    };
    // The phase has changed, so nothing from here on may be reported as a failure to change it.
    if let Err(error) = record_change(router, held).await {
        warn!(slice = sides.slice, %error, "cannot record a change of phase");
    }
    info!(slice = sides.slice, from = %from.phase, to = %to.phase, "changed phase");
    Ok(())
}

fn routing_for(PhaseChange { phase, percent }: PhaseChange) -> Result<Routing> {
    match (phase, percent) {
        (_, Some(101..)) => Err(Error::Invalid("`percent` must be from 0 to 100.".into())),
        (Phase::Canary, _) => Ok(Routing { phase, percent: percent.unwrap_or(DEFAULT_PERCENT) }),
        (_, None | Some(0)) => Ok(Routing { phase, percent: 0 }),
        (_, Some(_)) => Err(Error::Invalid("`percent` is for phase `canary` only.".into())),
    }
}

/// `held` is how long a hand-over held the writes.
async fn record_change(router: &SliceRouter, held: Option<Duration>) -> sqlx::Result<()> {
    // Should the database go down next, this replica at least remembers the new phase.
    router.phases.refresh().await?;
    if let Some(held) = held {
        let update = sqlx::query("update slices set writes_held_ms = $2 where name = $1");
        update.bind(router.slice.name).bind(held.as_millis() as i32).execute(&router.db).await?;
    }
    Ok(())
}

/// Ends a hand-over that a crash cut short, as the decision log says.
pub async fn recover(router: &SliceRouter) -> handover::Result<()> {
    match handover::recover(&router.db, router.slice.name, [&router.monolith_peer, &router.service_peer])
        .await
    {
        Err(error @ handover::Error::Peer { .. }) => debug!(%error, "recovery waits for a side"),
        recovered => recovered?,
    }
    Ok(())
}

/// A service always starts as its slice's owner, and a first start in phase `legacy` is a hand-over from there.
/// So no mix of settings and restarts can make two owners.
pub async fn finish_first_start(router: &SliceRouter) -> anyhow::Result<()> {
    let is_due =
        || sqlx::query_scalar("select starts_in_legacy from slices where name = $1").bind(router.slice.name);
    while is_due().fetch_one(&router.db).await? {
        recover(router).await?;
        if let Err(reason) = change(router, PhaseChange { phase: Phase::Legacy, percent: None }).await {
            info!(slice = router.slice.name, %reason, "waiting to start in phase legacy");
            sleep(FIRST_START_RETRY).await;
        }
    }
    Ok(router.phases.refresh().await?)
}
