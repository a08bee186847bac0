//! Artists' profiles, which the monolith keeps as documents.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use chrono::{DateTime, Utc};
use contracts::events::ArtistRenamed;
use contracts::{Description, Title};
use handover::{Definition, Table};
use idempotency::{Claimed, Reply};
use runtime::{Error, Json, List, OptionalKey, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow, PgExecutor};
use uuid::Uuid;

use super::Old;
use crate::App;

const AS_ARTIST: &str = "id, version, user_id as owner_id, profile->>'name' as name,
                         coalesce(profile->>'bio', '') as bio, added_at as created_at";

pub const SLICE: Definition = Definition {
    name: "musician",
    first_owner: false,
    tables: &[Table {
        kind: "artist",
        name: "legacy.artist_page",
        to_record: AS_ARTIST,
        to_row: "id, version, owner_id as user_id, jsonb_build_object('name', name, 'bio', bio) as profile,
                 created_at as added_at",
    }],
    unfinished: None,
};

pub fn routes(old: Old) -> Router<App> {
    Router::new()
        .route("/artists", get(list).post(add))
        .route("/artists/{id}", get(read).patch(change))
        .with_state(old)
}

#[derive(Serialize, FromRow)]
struct Artist {
    id: Uuid,
    owner_id: Uuid,
    name: String,
    bio: String,
    created_at: DateTime<Utc>,
}

/// A new profile needs its name, and a change does not.
#[derive(Serialize, Deserialize)]
struct Profile<T> {
    name: T,
    bio: Option<Description>,
}

async fn add(
    State(old): State<Old>,
    user: User,
    key: OptionalKey,
    Json(profile): Json<Profile<Title>>,
) -> Result<Reply> {
    let request = ("POST /artists", &profile);
    let mut tx = match key.begin(old.slice.begin().await?, &request).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let id = key.new_id(&request)?;
    let sql = format!(
        "insert into legacy.artist_page (id, user_id, profile) values ($1, $2, $3)
         on conflict (id) do nothing returning {AS_ARTIST}"
    );
    let query = sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(user.id).bind(sqlx::types::Json(profile));
    let artist = match query.fetch_optional(&mut **tx).await? {
        Some(artist) => artist,
        // The id is taken, so this request is a repeat. The new service answered the first, before a hand-over.
        None => find(&mut **tx, id).await?,
    };
    Ok(tx.commit(Reply::json(StatusCode::CREATED, &artist)?).await?)
}

async fn list(State(old): State<Old>, page: Page) -> Result<Json<List<Artist>>> {
    let sql = format!(
        "select {AS_ARTIST} from legacy.artist_page where (added_at, id) < ($1, $2)
         order by added_at desc, id desc limit $3"
    );
    let query = sqlx::query_as(AssertSqlSafe(sql));
    Ok(Json(page.fetch(&old.db, query, |artist: &Artist| (artist.created_at, artist.id)).await?))
}

async fn read(State(old): State<Old>, Path(id): Path<Uuid>) -> Result<Json<Artist>> {
    Ok(Json(find(&old.db, id).await?))
}

async fn change(
    State(old): State<Old>,
    user: User,
    Path(id): Path<Uuid>,
    Json(profile): Json<Profile<Option<Title>>>,
) -> Result<Json<Artist>> {
    let mut tx = old.slice.begin().await?;
    user.must_own(find(&mut *tx, id).await?.owner_id, "artist")?;
    let change = sqlx::query_scalar(
        "update legacy.artist_page set profile = profile || jsonb_strip_nulls($2) where id = $1 returning version",
    );
    let version = change.bind(id).bind(sqlx::types::Json(&profile)).fetch_one(&mut *tx).await?;
    // After a hand-over, musician may publish a later rename that reaches Kafka first. Consumers keep the higher
    // version.
    if let Some(name) = profile.name {
        old.outbox
            .publish(&mut tx, &ArtistRenamed { artist_id: id, name: name.to_string(), version })
            .await?;
    }
    let artist = find(&mut *tx, id).await?;
    tx.commit().await?;
    Ok(Json(artist))
}

async fn find(db: impl PgExecutor<'_>, id: Uuid) -> Result<Artist> {
    let sql = format!("select {AS_ARTIST} from legacy.artist_page where id = $1");
    sqlx::query_as(AssertSqlSafe(sql)).bind(id).fetch_optional(db).await?.ok_or(Error::NotFound("artist"))
}
