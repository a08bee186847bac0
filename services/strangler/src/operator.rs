//! The operator's calls, on the internal listener. The console passes them on from `/admin/strangler`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post, put};
use contracts::migration::{PhaseChange, SliceReport};
use futures::future::try_join_all;
use handover::{Comparison, Peer};
use runtime::{Error, Json, List, Path, Result};
use tokio::time::timeout;

use crate::lane::Lane;
use crate::{moves, shadow};

/// A frozen side must not hold up the report that shows it as down.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

type Lanes = Arc<[Arc<Lane>]>;

pub fn routes() -> Router<Lanes> {
    Router::new()
        .route("/slices", get(list))
        .route("/slices/{slice}", put(set_phase))
        .route("/slices/{slice}/comparison", get(compare))
        .route("/slices/{slice}/backfill", post(backfill))
}

async fn list(State(lanes): State<Lanes>) -> Result<Json<List<SliceReport>>> {
    Ok(Json(List { items: try_join_all(lanes.iter().map(|lane| report(lane))).await?, next: None }))
}

async fn set_phase(
    State(lanes): State<Lanes>,
    Path(slice): Path<String>,
    Json(change): Json<PhaseChange>,
) -> Result<Json<SliceReport>> {
    let lane = find(&lanes, &slice)?;
    // Spawned, so that a caller who hangs up does not leave the writes held until recovery comes.
    let changing = tokio::spawn(async move {
        moves::change(&lane, change).await?;
        report(&lane).await
    });
    Ok(Json(changing.await.context("the change of phase panicked")??))
}

async fn compare(State(lanes): State<Lanes>, Path(slice): Path<String>) -> Result<Json<Comparison>> {
    let lane = find(&lanes, &slice)?;
    Ok(Json(lane.sides(lane.phases.stored().await?.phase).compare().await?))
}

async fn backfill(State(lanes): State<Lanes>, Path(slice): Path<String>) -> Result<Json<SliceReport>> {
    let lane = find(&lanes, &slice)?;
    lane.sides(lane.phases.stored().await?.phase).follower.backfill(&slice).await?;
    Ok(Json(report(&lane).await?))
}

fn find(lanes: &Lanes, slice: &str) -> Result<Arc<Lane>> {
    lanes.iter().find(|lane| lane.slice.name == slice).cloned().ok_or(Error::NotFound("slice"))
}

async fn report(lane: &Lane) -> Result<SliceReport> {
    let slice = lane.slice.name;
    let ask = async |side: &Peer| timeout(STATUS_TIMEOUT, side.status(slice)).await.ok()?.ok();
    let (monolith, service) = tokio::join!(ask(&lane.monolith_peer), ask(&lane.service_peer));
    let routing = lane.phases.stored().await?;
    let held = sqlx::query_scalar("select writes_held_ms from slices where name = $1").bind(slice);
    Ok(SliceReport {
        slice: slice.to_owned(),
        phase: routing.phase,
        percent: routing.percent,
        monolith,
        service,
        writes_held_ms: held.fetch_one(&lane.db).await?,
        shadow: shadow::report(&lane.db, slice).await?,
    })
}
