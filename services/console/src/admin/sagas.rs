//! The order sagas, which musician keeps.

use axum::extract::{RawQuery, State};
use runtime::{Json, Page, Path, Result};
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_sagas)).routes(routes!(get_saga)).routes(routes!(retry_saga))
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
