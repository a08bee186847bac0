//! Releases. Publishing one sends a thin event: it holds ids, and its consumers call back for the details.

use std::ops::RangeInclusive;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use chrono::{DateTime, Utc};
use contracts::commands::ReleaseDetails;
use contracts::events::ReleasePublished;
use contracts::{Price, Title};
use idempotency::{Claimed, Reply};
use runtime::{Error, Json, List, OptionalKey, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgExecutor};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{App, artists};

/// Enough for a box set, and it bounds a page of releases.
const TRACKS: RangeInclusive<i64> = 1..=200;
/// Up to a day.
const DURATION_SECONDS: RangeInclusive<i64> = 1..=86_400;
/// A round number that fits the `integer` column.
const COPIES: RangeInclusive<i64> = 1..=1_000_000_000;

pub fn routes() -> OpenApiRouter<App> {
    (OpenApiRouter::new().routes(routes!(publish_release, list_artists_releases)))
        .routes(routes!(list_releases))
        .routes(routes!(get_release))
}

pub fn commands() -> Router<App> {
    Router::new().route("/releases/{id}", get(details))
}

#[derive(Serialize, FromRow, ToSchema)]
struct Release {
    id: Uuid,
    artist_id: Uuid,
    artist_name: String,
    #[schema(example = "Night Lines")]
    title: String,
    /// In minor units.
    #[schema(example = 29_900)]
    price: i64,
    /// The size of a limited edition. It is null for any other release.
    copies: Option<i32>,
    /// The copies that are neither sold nor reserved by an order in progress.
    copies_left: Option<i32>,
    #[sqlx(json)]
    tracks: Vec<Track>,
    created_at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = ReleaseTrack)]
struct Track {
    id: Uuid,
    title: String,
    duration_seconds: i32,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct NewRelease {
    title: Title,
    price: Price,
    /// Makes it a limited edition.
    #[schema(example = 500)]
    copies: Option<i64>,
    tracks: Vec<NewTrack>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct NewTrack {
    title: Title,
    #[schema(example = 215)]
    duration_seconds: i64,
}

/// Publish a release of your artist. It enters the catalogue, and the artist's followers are notified.
#[utoipa::path(
    post, path = "/artists/{id}/releases", params(OptionalKey),
    responses((status = 201, body = Release))
)]
async fn publish_release(
    State(app): State<App>,
    user: User,
    Path(artist_id): Path<Uuid>,
    key: OptionalKey,
    Json(new): Json<NewRelease>,
) -> Result<Reply> {
    new.check()?;
    let id = Uuid::now_v7();
    let mut tx =
        match key.begin(app.db.begin().await?, &("POST /artists/{id}/releases", artist_id, &new)).await? {
            Claimed::First(claim) => claim,
            Claimed::Repeat(reply) => return Ok(reply),
        };
    user.must_own(artists::find(&mut **tx, artist_id).await?.owner_id, "artist")?;
    sqlx::query(
        "with release as (
             insert into releases (id, artist_id, title, price, copies, copies_left) values ($1, $2, $3, $4, $5, $5))
         insert into tracks (release_id, id, title, duration_seconds, position)
         select $1, * from unnest($6::uuid[], $7::text[], $8::bigint[]) with ordinality",
    )
    .bind(id)
    .bind(artist_id)
    .bind(&new.title)
    .bind(new.price)
    .bind(new.copies)
    .bind(new.tracks.iter().map(|_| Uuid::now_v7()).collect::<Vec<_>>())
    .bind(new.tracks.iter().map(|track| &*track.title).collect::<Vec<_>>())
    .bind(new.tracks.iter().map(|track| track.duration_seconds).collect::<Vec<_>>())
    .execute(&mut **tx)
    .await?;
    let release = find(&mut **tx, id).await?;

    app.outbox.publish(&mut tx, &ReleasePublished { release_id: id, artist_id }).await?;
    Ok(tx.commit(Reply::json(StatusCode::CREATED, &release)?).await?)
}

/// List an artist's releases.
#[utoipa::path(
    get, path = "/artists/{id}/releases", security(()), params(Page),
    responses((status = 200, body = List<Release>))
)]
async fn list_artists_releases(
    State(app): State<App>,
    Path(id): Path<Uuid>,
    page: Page,
) -> Result<Json<List<Release>>> {
    artists::find(&app.db, id).await?;
    let releases = sqlx::query_as(
        "select * from releases_with_tracks where artist_id = $1 and (created_at, id) < ($2, $3)
         order by created_at desc, id desc limit $4",
    )
    .bind(id);
    Ok(Json(page.fetch(&app.db, releases, Release::position).await?))
}

/// List the releases.
#[utoipa::path(get, path = "/releases", security(()), params(Page), responses((status = 200, body = List<Release>)))]
async fn list_releases(State(app): State<App>, page: Page) -> Result<Json<List<Release>>> {
    let releases = sqlx::query_as(
        "select * from releases_with_tracks where (created_at, id) < ($1, $2)
         order by created_at desc, id desc limit $3",
    );
    Ok(Json(page.fetch(&app.db, releases, Release::position).await?))
}

/// Read a release.
#[utoipa::path(get, path = "/releases/{id}", security(()), responses((status = 200, body = Release)))]
async fn get_release(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Release>> {
    Ok(Json(find(&app.db, id).await?))
}

/// Reads in one statement, so that a concurrent edit cannot pair a new version number with old values.
async fn details(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<ReleaseDetails>> {
    let details = sqlx::query_as(
        "select releases.id, title, artist_id, name as artist_name, version as artist_version, owner_id as payee_id,
                (select json_agg(json_build_object(
                     'id', id, 'title', title, 'duration_seconds', duration_seconds, 'version', version)
                     order by position)
                 from tracks where release_id = releases.id) as tracks
         from releases join artists on artists.id = artist_id where releases.id = $1",
    );
    details.bind(id).fetch_optional(&app.db).await?.map(Json).ok_or(Error::NotFound("release"))
}

async fn find(db: impl PgExecutor<'_>, id: Uuid) -> Result<Release> {
    let release = sqlx::query_as("select * from releases_with_tracks where id = $1").bind(id);
    release.fetch_optional(db).await?.ok_or(Error::NotFound("release"))
}

impl Release {
    fn position(&self) -> (DateTime<Utc>, Uuid) {
        (self.created_at, self.id)
    }
}

impl NewRelease {
    fn check(&self) -> Result<()> {
        within("The number of `tracks`", self.tracks.len() as i64, TRACKS)?;
        for track in &self.tracks {
            within("`duration_seconds`", track.duration_seconds, DURATION_SECONDS)?;
        }
        self.copies.map_or(Ok(()), |copies| within("`copies`", copies, COPIES))
    }
}

fn within(what: &str, given: i64, allowed: RangeInclusive<i64>) -> Result<()> {
    if !allowed.contains(&given) {
        return Err(Error::Invalid(format!(
            "{what} must be from {} to {}, not {given}.",
            allowed.start(),
            allowed.end()
        )));
    }
    Ok(())
}
