//! The catalogue: a searchable copy of musician's tracks.

mod artists;
mod releases;
pub mod repair;
mod search;

pub use artists::artist_renamed;
use axum::extract::State;
use chrono::{DateTime, Utc};
pub use releases::{fetch_changed, fetch_published, release_fetched};
use runtime::{Error, Json, List, Page, Query, Result};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow, PgPool};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

/// All but the search terms, which are larger than the rest of a row.
const COLUMNS: &str =
    "id, title, duration_seconds, release_id, release_title, artist_id, artist_name, published_at, payee_id";

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_tracks))
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct Track {
    pub id: Uuid,
    #[schema(example = "Last Tram")]
    pub title: String,
    #[schema(example = 215)]
    pub duration_seconds: i32,
    pub release_id: Uuid,
    pub release_title: String,
    pub artist_id: Uuid,
    pub artist_name: String,
    pub published_at: DateTime<Utc>,
    #[serde(skip)]
    pub payee_id: Uuid,
}

#[derive(Deserialize, IntoParams)]
struct Search {
    /// Words, or parts of words, from the names of the track, its release and its artist.
    #[param(example = "night")]
    q: Option<String>,
}

/// List or search the tracks.
#[utoipa::path(get, path = "/tracks", security(()), params(Search, Page), responses((status = 200, body = List<Track>)))]
async fn list_tracks(
    State(app): State<App>,
    Query(search): Query<Search>,
    page: Page,
) -> Result<Json<List<Track>>> {
    let tracks = match search.q.as_deref().map(str::trim).filter(|words| !words.is_empty()) {
        Some(words) => search::find(&app.db, words, page).await?,
        None => newest(&app.db, page).await?,
    };
    Ok(Json(tracks))
}

pub async fn newest(db: &PgPool, page: Page) -> sqlx::Result<List<Track>> {
    let sql = format!(
        "select {COLUMNS} from catalogue.tracks where (published_at, id) < ($1, $2)
         order by published_at desc, id desc limit $3"
    );
    page.fetch(db, sqlx::query_as(AssertSqlSafe(sql)), position).await
}

fn position(track: &Track) -> (DateTime<Utc>, Uuid) {
    (track.published_at, track.id)
}

pub async fn track(db: &PgPool, id: Uuid) -> Result<Track> {
    let sql = format!("select {COLUMNS} from catalogue.tracks where id = $1");
    sqlx::query_as(AssertSqlSafe(sql)).bind(id).fetch_optional(db).await?.ok_or(Error::NotFound("track"))
}

/// The tracks with these ids, in the same order.
pub async fn tracks(db: &PgPool, ids: &[Uuid]) -> sqlx::Result<Vec<Track>> {
    let sql = format!(
        "select {COLUMNS} from unnest($1::uuid[]) with ordinality as wanted (id, position)
         join catalogue.tracks using (id) order by position"
    );
    sqlx::query_as(AssertSqlSafe(sql)).bind(ids).fetch_all(db).await
}
