//! The home page, which leaves out its podcasts if that service is slow or down.

use std::time::Duration;

use axum::extract::State;
use contracts::commands::LatestEpisode;
use runtime::{Json, Page, Result};
use serde::Serialize;
use tracing::debug;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::catalogue::{self, Track};

/// Keeps the page within a second. After five timeouts the breaker opens, and nobody waits at all.
pub const PODCASTS_TIMEOUT: Duration = Duration::from_millis(500);
const TRACKS: u16 = 12;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(home))
}

#[derive(Serialize, ToSchema)]
struct Home {
    tracks: Vec<Track>,
    /// Null while the podcasts service is unavailable.
    podcasts: Option<Vec<LatestEpisode>>,
}

/// The newest tracks and episodes.
#[utoipa::path(get, path = "/home", security(()), responses((status = 200, body = Home)))]
async fn home(State(app): State<App>) -> Result<Json<Home>> {
    let page = Page::first(TRACKS);
    let (tracks, podcasts) =
        tokio::join!(catalogue::newest(&app.db, page), app.podcasts.get("/episodes/latest"));
    let podcasts = podcasts.inspect_err(|error| debug!(%error, "home page without podcasts")).ok();
    Ok(Json(Home { tracks: tracks?.items, podcasts }))
}
