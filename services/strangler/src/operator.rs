//! The operator's calls, on the internal listener. The console passes them on from `/admin/strangler`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post, put};
use contracts::strangler::{PhaseChange, SliceReport};
use futures::future::try_join_all;
use handover::{Comparison, Peer};
use runtime::{Error, Json, List, Path, Result};
use tokio::time::timeout;

use crate::slice_router::SliceRouter;
use crate::{moves, shadow};

/// A frozen side must not hold up the report that shows it as down.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

type SliceRouters = Arc<[Arc<SliceRouter>]>;

pub fn routes() -> Router<SliceRouters> {
    Router::new()
        .route("/slices", get(list))
        .route("/slices/{slice}", put(set_phase))
        .route("/slices/{slice}/comparison", get(compare))
        .route("/slices/{slice}/backfill", post(backfill))
}

async fn list(State(routers): State<SliceRouters>) -> Result<Json<List<SliceReport>>> {
    Ok(Json(List { items: try_join_all(routers.iter().map(|router| report(router))).await?, next: None }))
}

async fn set_phase(
    State(routers): State<SliceRouters>,
    Path(slice): Path<String>,
    Json(change): Json<PhaseChange>,
) -> Result<Json<SliceReport>> {
    let router = find(&routers, &slice)?;
    // Spawned, so that a caller who hangs up does not leave the writes held until recovery comes.
    let changing = tokio::spawn(async move {
        moves::change(&router, change).await?;
        report(&router).await
    });
    Ok(Json(changing.await.context("the change of phase panicked")??))
}

async fn compare(State(routers): State<SliceRouters>, Path(slice): Path<String>) -> Result<Json<Comparison>> {
    let router = find(&routers, &slice)?;
    Ok(Json(router.sides(router.phases.stored().await?.phase).compare().await?))
}

async fn backfill(
    State(routers): State<SliceRouters>,
    Path(slice): Path<String>,
) -> Result<Json<SliceReport>> {
    let router = find(&routers, &slice)?;
    router.sides(router.phases.stored().await?.phase).follower.backfill(&slice).await?;
    Ok(Json(report(&router).await?))
}

fn find(routers: &SliceRouters, slice: &str) -> Result<Arc<SliceRouter>> {
    routers.iter().find(|router| router.slice.name == slice).cloned().ok_or(Error::NotFound("slice"))
}

async fn report(router: &SliceRouter) -> Result<SliceReport> {
    let slice = router.slice.name;
    let ask = async |side: &Peer| timeout(STATUS_TIMEOUT, side.status(slice)).await.ok()?.ok();
    let (monolith, service) = tokio::join!(ask(&router.monolith_peer), ask(&router.service_peer));
    let routing = router.phases.stored().await?;
    let held = sqlx::query_scalar("select writes_held_ms from slices where name = $1").bind(slice);
    Ok(SliceReport {
        slice: slice.to_owned(),
        phase: routing.phase,
        percent: routing.percent,
        monolith,
        service,
        writes_held_ms: held.fetch_one(&router.db).await?,
        shadow: shadow::report(&router.db, slice).await?,
    })
}
