//! The old routes for episodes. Whichever side owns the slice publishes its events.

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use contracts::events::EpisodePublished;
use contracts::{Description, Title};
use idempotency::{Claimed, Reply};
use runtime::{Error, Json, List, OptionalKey, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow, PgExecutor};
use uuid::Uuid;

use super::{Old, shows};

pub const AS_EPISODE: &str = "id, version, podcast_id as show_id, feed_guid as guid, name as title,
                              notes as description, access = 'paid' as premium, aired_at as published_at,
                              (length_ms / 1000)::integer as duration_seconds, file as audio_url,
                              state = 'removed' as deleted";

#[derive(Serialize, FromRow)]
pub struct Episode {
    id: Uuid,
    show_id: Uuid,
    guid: String,
    title: String,
    description: String,
    premium: bool,
    published_at: Option<DateTime<Utc>>,
    duration_seconds: Option<i32>,
    audio_url: Option<String>,
}

/// A new episode needs its title, and a change does not.
#[derive(Serialize, Deserialize)]
pub struct Form<T> {
    title: T,
    description: Option<Description>,
    premium: Option<bool>,
}

pub async fn add(
    State(old): State<Old>,
    user: User,
    Path(show_id): Path<Uuid>,
    key: OptionalKey,
    Json(form): Json<Form<Title>>,
) -> Result<Reply> {
    let request = ("POST /shows/{id}/episodes", show_id, &form);
    let mut tx = match key.begin(old.slice.begin().await?, &request).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let show_title = shows::lock_own(&mut tx, user, show_id).await?;
    let id = key.new_id(&request)?;
    let sql = format!(
        "insert into legacy.podcast_item (id, podcast_id, feed_guid, name, notes, access, aired_at)
         values ($1, $2, $1::text, $3, coalesce($4, ''), coalesce($5, 'free'), clock_timestamp())
         on conflict (id) do nothing returning {AS_EPISODE}"
    );
    let query = sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(show_id).bind(form.title);
    let inserted: Option<Episode> =
        query.bind(form.description).bind(form.premium.map(access)).fetch_optional(&mut **tx).await?;
    let Some(episode) = inserted else {
        // The id is taken, so this request is a repeat. Podcasts answered the first, and published its event, before a
        // hand-over.
        let episode = linked(&old, find(&mut **tx, id).await?);
        return Ok(tx.commit(Reply::json(StatusCode::CREATED, &episode)?).await?);
    };
    let event = EpisodePublished { episode_id: id, show_id, show_title, title: episode.title.clone() };
    old.outbox.publish(&mut tx, &event).await?;
    Ok(tx.commit(Reply::json(StatusCode::CREATED, &episode)?).await?)
}

pub async fn list(
    State(old): State<Old>,
    Path(show_id): Path<Uuid>,
    page: Page,
) -> Result<Json<List<Episode>>> {
    shows::find(&old.db, show_id).await?;
    let sql = format!(
        "select {AS_EPISODE} from legacy.podcast_item
         where podcast_id = $1 and state = 'live' and (coalesce(aired_at, 'epoch'), id) < ($2, $3)
         order by coalesce(aired_at, 'epoch') desc, id desc limit $4"
    );
    let query = sqlx::query_as(AssertSqlSafe(sql)).bind(show_id);
    let position = |episode: &Episode| (episode.published_at.unwrap_or_default(), episode.id);
    Ok(Json(page.fetch(&old.db, query, position).await?.map(|episode| linked(&old, episode))))
}

pub async fn read(State(old): State<Old>, Path(id): Path<Uuid>) -> Result<Json<Episode>> {
    Ok(Json(linked(&old, find(&old.db, id).await?)))
}

pub async fn change(
    State(old): State<Old>,
    user: User,
    Path(id): Path<Uuid>,
    Json(form): Json<Form<Option<Title>>>,
) -> Result<Json<Episode>> {
    let mut tx = old.slice.begin().await?;
    let show_id = find(&mut *tx, id).await?.show_id;
    shows::lock_own(&mut tx, user, show_id).await?;
    let sql = format!(
        "update legacy.podcast_item
         set name = coalesce($2, name), notes = coalesce($3, notes), access = coalesce($4, access)
         where id = $1 returning {AS_EPISODE}"
    );
    let query = sqlx::query_as(AssertSqlSafe(sql)).bind(id).bind(form.title).bind(form.description);
    let episode = query.bind(form.premium.map(access)).fetch_one(&mut *tx).await?;
    tx.commit().await?;
    Ok(Json(linked(&old, episode)))
}

pub async fn remove(State(old): State<Old>, user: User, Path(id): Path<Uuid>) -> Result<StatusCode> {
    let mut tx = old.slice.begin().await?;
    let show_id = find(&mut *tx, id).await?.show_id;
    shows::lock_own(&mut tx, user, show_id).await?;
    let query = sqlx::query("update legacy.podcast_item set state = 'removed' where id = $1");
    query.bind(id).execute(&mut *tx).await?;
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn find(db: impl PgExecutor<'_>, id: Uuid) -> Result<Episode> {
    let sql = format!(
        "select {AS_EPISODE} from legacy.podcast_item
         where id = $1 and state = 'live' and (select state from legacy.podcast where id = podcast_id) = 'live'"
    );
    sqlx::query_as(AssertSqlSafe(sql)).bind(id).fetch_optional(db).await?.ok_or(Error::NotFound("episode"))
}

fn access(premium: bool) -> &'static str {
    if premium { "paid" } else { "free" }
}

/// The podcasts service serves all audio, and a paid episode's link must lead through its check.
fn linked(old: &Old, mut episode: Episode) -> Episode {
    if let Some(link) = &mut episode.audio_url {
        if episode.premium {
            *link = system::service("podcasts").public_path(&format!("/episodes/{}/audio", episode.id));
        }
        *link = old.public_url.absolute(link);
    }
    episode
}
