//! The newest episodes, for the monolith's home page.

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use contracts::commands::LatestEpisode;
use runtime::{Json, Result};

use crate::App;

const COUNT: i64 = 10;

pub fn routes() -> Router<App> {
    Router::new().route("/episodes/latest", get(latest))
}

async fn latest(State(app): State<App>) -> Result<Json<Vec<LatestEpisode>>> {
    let episodes = sqlx::query_as(
        "select episodes.id, episodes.title, premium, published_at, show_id, shows.title as show_title
         from episodes join shows on shows.id = show_id
         where published_at <= now() and not episodes.deleted and not shows.deleted
         order by published_at desc limit $1",
    )
    .bind(COUNT)
    .fetch_all(&app.db)
    .await?;
    Ok(Json(episodes))
}
