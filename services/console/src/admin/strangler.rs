//! The slices that are moving out of the monolith.

use std::time::Duration;

use api::InnerTimeout;
use axum::extract::State;
use contracts::strangler::{PhaseChange, SliceReport};
use rpc::Client;
use runtime::{Error, Json, List, Path, Result};
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;

/// The strangler waits two seconds for a side that is frozen.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_slices))
        .routes(routes!(set_phase))
        .routes(routes!(compare_copies))
        .routes(routes!(backfill))
}

/// Each slice's phase, the state of its two copies, and its shadow report.
#[utoipa::path(get, path = "/admin/strangler", responses((status = 200, body = List<SliceReport>)))]
async fn list_slices(State(app): State<App>) -> Result<Json<List<SliceReport>>> {
    Ok(Json(app.services.get("strangler")?.with_timeout(REPORT_TIMEOUT).get("/slices").await?))
}

/// Move a slice to another phase. A 409 says why it cannot move yet. Phase `retired` cannot be undone.
#[utoipa::path(put, path = "/admin/strangler/{slice}", responses((status = 200, body = SliceReport)))]
async fn set_phase(
    State(app): State<App>,
    timeout: InnerTimeout,
    Path(slice): Path<String>,
    Json(change): Json<PhaseChange>,
) -> Result<Json<SliceReport>> {
    Ok(Json(strangler(&app, timeout)?.put(&path_of(&slice)?, &change).await?))
}

/// Compare a slice's two copies: how many records were `compared`, how many are `different`, and `examples`.
#[utoipa::path(get, path = "/admin/strangler/{slice}/comparison", responses((status = 200, body = Object)))]
async fn compare_copies(
    State(app): State<App>,
    timeout: InnerTimeout,
    Path(slice): Path<String>,
) -> Result<Json<Value>> {
    Ok(Json(strangler(&app, timeout)?.get(&format!("{}/comparison", path_of(&slice)?)).await?))
}

/// Start to copy every record of a slice from its owner again, which repairs a copy that differs.
#[utoipa::path(post, path = "/admin/strangler/{slice}/backfill", responses((status = 200, body = SliceReport)))]
async fn backfill(
    State(app): State<App>,
    timeout: InnerTimeout,
    Path(slice): Path<String>,
) -> Result<Json<SliceReport>> {
    Ok(Json(strangler(&app, timeout)?.post(&format!("{}/backfill", path_of(&slice)?), &()).await?))
}

/// A hand-over compares every record first, so these calls get all the time that the gateway's route allows.
fn strangler(app: &App, InnerTimeout(timeout): InnerTimeout) -> Result<Client> {
    Ok(app.services.get("strangler")?.with_timeout(timeout))
}

/// The name becomes part of an internal address, so it must not be able to lead elsewhere.
fn path_of(slice: &str) -> Result<String> {
    let is_name = slice.bytes().all(|byte| byte.is_ascii_lowercase());
    is_name.then(|| format!("/slices/{slice}")).ok_or(Error::NotFound("slice"))
}
