//! Playlists, which only their owner can see.

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use contracts::Title;
use idempotency::{Claimed, Reply};
use runtime::{Error, Json, List, OptionalKey, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgExecutor};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;
use crate::catalogue::{self, Track};

/// The playlist that every new account starts with.
pub const FIRST: &str = "Favourites";
/// A playlist is read whole, so it needs a bound.
const MAX_TRACKS: i64 = 10_000;
const NOT_FOUND: Error = Error::NotFound("playlist");

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(create_playlist, list_playlists))
        .routes(routes!(get_playlist, rename_playlist, delete_playlist))
        .routes(routes!(add_track, remove_track))
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct Playlist {
    id: Uuid,
    #[schema(example = "Favourites")]
    name: String,
    created_at: DateTime<Utc>,
}

#[derive(Serialize, ToSchema)]
struct PlaylistWithTracks {
    #[serde(flatten)]
    playlist: Playlist,
    /// In the order in which they were added.
    tracks: Vec<Track>,
}

#[derive(Deserialize, ToSchema)]
struct PlaylistName {
    name: Title,
}

/// Start a playlist.
#[utoipa::path(post, path = "/playlists", params(OptionalKey), responses((status = 201, body = Playlist)))]
async fn create_playlist(
    State(app): State<App>,
    user: User,
    key: OptionalKey,
    Json(new): Json<PlaylistName>,
) -> Result<Reply> {
    let mut tx = match key.begin(app.db.begin().await?, &("POST /playlists", &new.name)).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let playlist = create(&mut **tx, user.id, &new.name).await?;
    Ok(tx.commit(Reply::json(StatusCode::CREATED, &playlist)?).await?)
}

pub async fn create(db: impl PgExecutor<'_>, owner_id: Uuid, name: &str) -> sqlx::Result<Playlist> {
    let insert = sqlx::query_as(
        "insert into playlists.playlists (id, owner_id, name) values ($1, $2, $3) returning *",
    );
    insert.bind(Uuid::now_v7()).bind(owner_id).bind(name).fetch_one(db).await
}

/// List your playlists.
#[utoipa::path(get, path = "/playlists", params(Page), responses((status = 200, body = List<Playlist>)))]
async fn list_playlists(State(app): State<App>, user: User, page: Page) -> Result<Json<List<Playlist>>> {
    let playlists = sqlx::query_as(
        "select * from playlists.playlists where owner_id = $1 and (created_at, id) < ($2, $3)
         order by created_at desc, id desc limit $4",
    )
    .bind(user.id);
    Ok(Json(page.fetch(&app.db, playlists, |playlist: &Playlist| (playlist.created_at, playlist.id)).await?))
}

/// Read your playlist, with its tracks.
#[utoipa::path(get, path = "/playlists/{id}", responses((status = 200, body = PlaylistWithTracks)))]
async fn get_playlist(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
) -> Result<Json<PlaylistWithTracks>> {
    let playlist = sqlx::query_as("select * from playlists.playlists where id = $1 and owner_id = $2");
    let playlist = playlist.bind(id).bind(user.id).fetch_optional(&app.db).await?.ok_or(NOT_FOUND)?;
    let ids =
        sqlx::query_scalar("select track_id from playlists.entries where playlist_id = $1 order by added_at");
    let ids: Vec<Uuid> = ids.bind(id).fetch_all(&app.db).await?;
    Ok(Json(PlaylistWithTracks { playlist, tracks: catalogue::tracks(&app.db, &ids).await? }))
}

/// Rename your playlist.
#[utoipa::path(patch, path = "/playlists/{id}", responses((status = 200, body = Playlist)))]
async fn rename_playlist(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    Json(new): Json<PlaylistName>,
) -> Result<Json<Playlist>> {
    let rename = sqlx::query_as(
        "update playlists.playlists set name = $3 where id = $1 and owner_id = $2 returning *",
    );
    rename.bind(id).bind(user.id).bind(new.name).fetch_optional(&app.db).await?.map(Json).ok_or(NOT_FOUND)
}

/// Delete your playlist.
#[utoipa::path(delete, path = "/playlists/{id}", responses((status = 204)))]
async fn delete_playlist(State(app): State<App>, user: User, Path(id): Path<Uuid>) -> Result<StatusCode> {
    let delete = sqlx::query("delete from playlists.playlists where id = $1 and owner_id = $2 returning id");
    delete.bind(id).bind(user.id).fetch_optional(&app.db).await?.ok_or(NOT_FOUND)?;
    Ok(StatusCode::NO_CONTENT)
}

/// Add a track to your playlist, unless it is there.
#[utoipa::path(put, path = "/playlists/{id}/tracks/{track_id}", responses((status = 204)))]
async fn add_track(
    State(app): State<App>,
    user: User,
    Path((id, track_id)): Path<(Uuid, Uuid)>,
) -> Result<StatusCode> {
    catalogue::track(&app.db, track_id).await?;
    let mut tx = app.db.begin().await?;
    lock_own(&mut *tx, user, id).await?;
    let others = sqlx::query_scalar(
        "select count(*) from playlists.entries where playlist_id = $1 and track_id <> $2",
    );
    let others: i64 = others.bind(id).bind(track_id).fetch_one(&mut *tx).await?;
    if others >= MAX_TRACKS {
        return Err(Error::Invalid(format!("A playlist holds {MAX_TRACKS} tracks at most.")));
    }
    let add = sqlx::query(
        "insert into playlists.entries (playlist_id, track_id) values ($1, $2) on conflict do nothing",
    );
    add.bind(id).bind(track_id).execute(&mut *tx).await?;
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Remove a track from your playlist, if it is there.
#[utoipa::path(delete, path = "/playlists/{id}/tracks/{track_id}", responses((status = 204)))]
async fn remove_track(
    State(app): State<App>,
    user: User,
    Path((id, track_id)): Path<(Uuid, Uuid)>,
) -> Result<StatusCode> {
    lock_own(&app.db, user, id).await?;
    let remove = sqlx::query("delete from playlists.entries where playlist_id = $1 and track_id = $2");
    remove.bind(id).bind(track_id).execute(&app.db).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn lock_own(db: impl PgExecutor<'_>, user: User, id: Uuid) -> Result<()> {
    let lock =
        sqlx::query("select from playlists.playlists where id = $1 and owner_id = $2 for no key update");
    lock.bind(id).bind(user.id).fetch_optional(db).await?.map(drop).ok_or(NOT_FOUND)
}
