//! Passes the audit's questions on to the services, each of which answers for its own data.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use inbox::EventStatus;
use runtime::{Error, Json, Path, Result};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;

/// A service sends the headers at once, and then a heartbeat every five seconds while its query runs.
const STREAM_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer than the service's own statement timeout, so that its explanation arrives first.
const OUTCOMES_TIMEOUT: Duration = Duration::from_secs(35);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(run_query)).routes(routes!(outcomes))
}

/// Run one of a service's audit queries. Each line of the reply is JSON, and the last is `"end"` if all went well.
#[utoipa::path(
    get, path = "/admin/audit/{service}/{query}",
    responses((status = 200, body = String, content_type = "application/x-ndjson"))
)]
async fn run_query(
    State(app): State<App>,
    Path((service, query)): Path<(String, String)>,
) -> Result<impl IntoResponse> {
    // The name becomes part of an internal address, so it must not be able to lead elsewhere.
    if !query.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Err(Error::NotFound("query"));
    }
    let service = app.services.get(&service)?.with_timeout(STREAM_TIMEOUT);
    let lines = service.stream(&format!("/audit/{query}")).await?;
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)))
}

#[derive(Deserialize, ToSchema)]
struct EventIds {
    #[schema(example = json!(["0194265e-8a7c-7d1e-9f3b-5a6c7d8e9f00"]))]
    event_ids: Vec<String>,
}

/// What each of a service's consumers has done with these events. An event that none has met is left out.
#[utoipa::path(post, path = "/admin/inboxes/{service}/outcomes", responses((status = 200, body = Vec<Object>)))]
async fn outcomes(
    State(app): State<App>,
    Path(service): Path<String>,
    Json(EventIds { event_ids }): Json<EventIds>,
) -> Result<Json<Vec<EventStatus>>> {
    let service = app.services.get(&service)?.with_timeout(OUTCOMES_TIMEOUT);
    Ok(Json(service.post("/inbox/outcomes", &event_ids).await?))
}
