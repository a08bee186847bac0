//! The calls that one service answers alone: notifications keeps the mail, musician the sagas and the statistics, and
//! the strangler the slices that are moving out of the monolith.

use std::time::Duration;

use api::InnerTimeout;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use contracts::operations::{MailFilter, MailIds, Rebuild, UnsentMail};
use contracts::strangler::{PhaseChange, SliceReport};
use rpc::Client;
use runtime::{Error, Json, List, Page, Path, Result};
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

/// Musician first asks Kafka whether any event has been deleted. If Kafka is down, we wait for musician to say so.
const START_REBUILD_TIMEOUT: Duration = Duration::from_secs(8);
/// The strangler waits two seconds for a side that is frozen.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_mails))
        .routes(routes!(retry_mails))
        .routes(routes!(discard_mails))
        .routes(routes!(list_sagas))
        .routes(routes!(get_saga))
        .routes(routes!(retry_saga))
        .routes(routes!(start_rebuild, get_rebuild))
        .routes(routes!(list_slices))
        .routes(routes!(set_phase))
        .routes(routes!(compare_copies))
        .routes(routes!(backfill))
}

/// List the mail that has failed, or that is blocked.
#[utoipa::path(
    get, path = "/admin/mails", params(MailFilter, Page), responses((status = 200, body = List<UnsentMail>))
)]
async fn list_mails(State(app): State<App>, RawQuery(query): RawQuery) -> Result<Json<List<UnsentMail>>> {
    Ok(Json(app.services.get("notifications")?.get(&format!("/mails?{}", query.unwrap_or_default())).await?))
}

/// Send failed mail again. The reply has those of the ids that were failed mail.
#[utoipa::path(post, path = "/admin/mails/retry", responses((status = 200, body = MailIds)))]
async fn retry_mails(State(app): State<App>, Json(chosen): Json<MailIds>) -> Result<Json<MailIds>> {
    Ok(Json(app.services.get("notifications")?.post("/mails/retry", &chosen).await?))
}

/// Give up on failed or blocked mail for good. The reply has those of the ids that were such mail.
#[utoipa::path(post, path = "/admin/mails/discard", responses((status = 200, body = MailIds)))]
async fn discard_mails(State(app): State<App>, Json(chosen): Json<MailIds>) -> Result<Json<MailIds>> {
    Ok(Json(app.services.get("notifications")?.post("/mails/discard", &chosen).await?))
}

/// List the sagas.
#[utoipa::path(
    get, path = "/admin/sagas", responses((status = 200, body = Object)),
    params(Page, ("state" = Option<String>, Query, description = "running, undoing, stuck, completed or undone"))
)]
async fn list_sagas(State(app): State<App>, RawQuery(query): RawQuery) -> Result<Json<Value>> {
    Ok(Json(app.services.get("musician")?.get(&format!("/sagas?{}", query.unwrap_or_default())).await?))
}

/// Read a saga: its steps and undos, and its last error. An order's saga has the order's id.
#[utoipa::path(get, path = "/admin/sagas/{id}", responses((status = 200, body = Object)))]
async fn get_saga(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Value>> {
    Ok(Json(app.services.get("musician")?.get(&format!("/sagas/{id}")).await?))
}

/// Try an unfinished saga again now. The reply is the saga as it was before.
#[utoipa::path(post, path = "/admin/sagas/{id}/retry", responses((status = 200, body = Object)))]
async fn retry_saga(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Value>> {
    Ok(Json(app.services.get("musician")?.post(&format!("/sagas/{id}/retry"), &()).await?))
}

/// Count the statistics again from the first event, while reads go on. It is refused once the topics are trimmed.
#[utoipa::path(post, path = "/admin/stats/rebuild", responses((status = 202, body = Rebuild)))]
async fn start_rebuild(State(app): State<App>) -> Result<(StatusCode, Json<Rebuild>)> {
    let musician = app.services.get("musician")?.with_timeout(START_REBUILD_TIMEOUT);
    Ok((StatusCode::ACCEPTED, Json(musician.post("/stats/rebuild", &()).await?)))
}

/// See whether a rebuild is running.
#[utoipa::path(get, path = "/admin/stats/rebuild", responses((status = 200, body = Rebuild)))]
async fn get_rebuild(State(app): State<App>) -> Result<Json<Rebuild>> {
    Ok(Json(app.services.get("musician")?.get("/stats/rebuild").await?))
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
