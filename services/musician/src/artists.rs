//! Artists' profiles: anyone reads them, and their owner changes them.

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use contracts::events::ArtistRenamed;
use contracts::{Description, Title};
use idempotency::{Claimed, Reply};
use runtime::{Error, Json, List, OptionalKey, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgExecutor};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(create_artist, list_artists)).routes(routes!(get_artist, edit_artist))
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct Artist {
    pub id: Uuid,
    /// The user who edits the profile and gets the royalties.
    pub owner_id: Uuid,
    #[schema(example = "The Late Shift")]
    pub name: String,
    pub bio: String,
    pub created_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct NewArtist {
    name: Title,
    bio: Option<Description>,
}

#[derive(Deserialize, ToSchema)]
struct ArtistEdit {
    name: Option<Title>,
    bio: Option<Description>,
}

/// Create an artist's profile.
#[utoipa::path(post, path = "/artists", params(OptionalKey), responses((status = 201, body = Artist)))]
async fn create_artist(
    State(app): State<App>,
    user: User,
    key: OptionalKey,
    Json(new): Json<NewArtist>,
) -> Result<Reply> {
    let request = ("POST /artists", &new);
    let mut tx = match key.begin(app.slice.begin().await?, &request).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let id = key.new_id(&request)?;
    let insert = sqlx::query_as(
        "insert into artists (id, owner_id, name, bio) values ($1, $2, $3, $4)
         on conflict (id) do nothing returning id, owner_id, name, bio, created_at",
    )
    .bind(id)
    .bind(user.id)
    .bind(new.name)
    .bind(new.bio.unwrap_or_default());
    let artist = match insert.fetch_optional(&mut **tx).await? {
        Some(artist) => artist,
        // A repeat of a request that the monolith served before a hand-over.
        None => find(&mut **tx, id).await?,
    };
    Ok(tx.commit(Reply::json(StatusCode::CREATED, &artist)?).await?)
}

/// List the artists.
#[utoipa::path(get, path = "/artists", security(()), params(Page), responses((status = 200, body = List<Artist>)))]
async fn list_artists(State(app): State<App>, page: Page) -> Result<Json<List<Artist>>> {
    let artists = sqlx::query_as(
        "select * from artists where (created_at, id) < ($1, $2) order by created_at desc, id desc limit $3",
    );
    Ok(Json(page.fetch(&app.db, artists, |artist: &Artist| (artist.created_at, artist.id)).await?))
}

/// Read an artist's profile.
#[utoipa::path(get, path = "/artists/{id}", security(()), responses((status = 200, body = Artist)))]
async fn get_artist(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Artist>> {
    Ok(Json(find(&app.db, id).await?))
}

/// Change your artist's profile.
#[utoipa::path(patch, path = "/artists/{id}", responses((status = 200, body = Artist)))]
async fn edit_artist(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    Json(edit): Json<ArtistEdit>,
) -> Result<Json<Artist>> {
    let mut tx = app.slice.begin().await?;
    user.must_own(find(&mut *tx, id).await?.owner_id, "artist")?;
    let version = sqlx::query_scalar(
        "update artists set name = coalesce($2, name), bio = coalesce($3, bio) where id = $1 returning version",
    )
    .bind(id)
    .bind(&edit.name)
    .bind(edit.bio)
    .fetch_one(&mut *tx)
    .await?;
    if let Some(name) = edit.name {
        app.outbox
            .publish(&mut tx, &ArtistRenamed { artist_id: id, name: name.to_string(), version })
            .await?;
    }
    let artist = find(&mut *tx, id).await?;
    tx.commit().await?;
    Ok(Json(artist))
}

pub async fn find(db: impl PgExecutor<'_>, id: Uuid) -> Result<Artist> {
    let artist = sqlx::query_as("select * from artists where id = $1").bind(id);
    artist.fetch_optional(db).await?.ok_or(Error::NotFound("artist"))
}
