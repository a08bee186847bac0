//! Rebuilding the artists' statistics from the topics.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use contracts::operations::Rebuild;
use runtime::{Json, Result};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;

/// Musician first asks Kafka whether any event has been deleted. If Kafka is down, we wait for musician to say so.
const START_TIMEOUT: Duration = Duration::from_secs(8);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(start_rebuild, get_rebuild))
}

/// Count the statistics again from the first event, while reads go on. It is refused once the topics are trimmed.
#[utoipa::path(post, path = "/admin/stats/rebuild", responses((status = 202, body = Rebuild)))]
async fn start_rebuild(State(app): State<App>) -> Result<(StatusCode, Json<Rebuild>)> {
    let musician = app.services.get("musician")?.with_timeout(START_TIMEOUT);
    Ok((StatusCode::ACCEPTED, Json(musician.post("/stats/rebuild", &()).await?)))
}

/// See whether a rebuild is running.
#[utoipa::path(get, path = "/admin/stats/rebuild", responses((status = 200, body = Rebuild)))]
async fn get_rebuild(State(app): State<App>) -> Result<Json<Rebuild>> {
    Ok(Json(app.services.get("musician")?.get("/stats/rebuild").await?))
}
