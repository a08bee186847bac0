//! Episodes. Publishing one is the outbox's example: the row and its event commit together or not at all.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use chrono::{DateTime, Utc};
use contracts::commands::LatestEpisode;
use contracts::events::EpisodePublished;
use contracts::{Description, Title};
use idempotency::{Claimed, Reply};
use runtime::{Error, Json, List, OptionalKey, Page, Path, Result, Tx, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgExecutor};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{App, audio, shows};

const LATEST: i64 = 10;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(publish_episode, list_episodes)).routes(routes!(
        get_episode,
        edit_episode,
        delete_episode
    ))
}

pub fn commands() -> Router<App> {
    Router::new().route("/episodes/latest", get(latest))
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct Episode {
    pub id: Uuid,
    pub show_id: Uuid,
    pub guid: String,
    #[schema(example = "Pilot")]
    pub title: String,
    pub description: String,
    /// Whether its audio is for subscribers only.
    pub premium: bool,
    pub published_at: Option<DateTime<Utc>>,
    #[schema(example = 1800)]
    pub duration_seconds: Option<i32>,
    pub audio_url: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct NewEpisode {
    title: Title,
    description: Option<Description>,
    premium: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct EpisodeEdit {
    title: Option<Title>,
    description: Option<Description>,
    premium: Option<bool>,
}

/// Publish an episode of your show. Its followers are notified.
#[utoipa::path(
    post, path = "/shows/{id}/episodes", params(OptionalKey),
    responses((status = 201, body = Episode))
)]
async fn publish_episode(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    key: OptionalKey,
    Json(new): Json<NewEpisode>,
) -> Result<Reply> {
    let request = ("POST /shows/{id}/episodes", id, &new);
    let mut tx = match key.begin(app.slice.begin().await?, &request).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let show = shows::lock_own(&mut **tx, user, id).await?;
    let episode_id = key.new_id(&request)?;
    let inserted: Option<Episode> = sqlx::query_as(
        "insert into episodes (id, show_id, guid, title, description, premium, published_at)
         values ($1, $2, $1::text, $3, $4, $5, clock_timestamp()) on conflict (id) do nothing
         returning id, show_id, guid, title, description, premium, published_at, duration_seconds, audio_url",
    )
    .bind(episode_id)
    .bind(show.id)
    .bind(new.title)
    .bind(new.description.unwrap_or_default())
    .bind(new.premium.unwrap_or(false))
    .fetch_optional(&mut **tx)
    .await?;
    let Some(episode) = inserted else {
        // A repeat of a request that the monolith served, event and all, before a hand-over.
        let episode = find(&mut **tx, episode_id).await?.with_public_link(&app);
        return Ok(tx.commit(Reply::json(StatusCode::CREATED, &episode)?).await?);
    };

    let event = EpisodePublished {
        episode_id,
        show_id: show.id,
        show_title: show.title,
        title: episode.title.clone(),
    };
    app.outbox.publish(&mut tx, &event).await?;
    Ok(tx.commit(Reply::json(StatusCode::CREATED, &episode)?).await?)
}

/// List a show's episodes.
#[utoipa::path(
    get, path = "/shows/{id}/episodes", security(()), params(Page),
    responses((status = 200, body = List<Episode>))
)]
async fn list_episodes(
    State(app): State<App>,
    Path(id): Path<Uuid>,
    page: Page,
) -> Result<Json<List<Episode>>> {
    shows::find(&app.db, id).await?;
    let episodes = sqlx::query_as(
        "select * from episodes
         where show_id = $1 and not deleted and (coalesce(published_at, 'epoch'), id) < ($2, $3)
         order by coalesce(published_at, 'epoch') desc, id desc limit $4",
    )
    .bind(id);
    let position = |episode: &Episode| (episode.published_at.unwrap_or_default(), episode.id);
    Ok(Json(page.fetch(&app.db, episodes, position).await?.map(|episode| episode.with_public_link(&app))))
}

/// Read an episode.
#[utoipa::path(get, path = "/episodes/{id}", security(()), responses((status = 200, body = Episode)))]
async fn get_episode(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Episode>> {
    Ok(Json(find(&app.db, id).await?.with_public_link(&app)))
}

/// Change an episode of your show.
#[utoipa::path(patch, path = "/episodes/{id}", responses((status = 200, body = Episode)))]
async fn edit_episode(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    Json(edit): Json<EpisodeEdit>,
) -> Result<Json<Episode>> {
    let mut tx = app.slice.begin().await?;
    lock_own(&mut tx, user, id).await?;
    let episode: Episode = sqlx::query_as(
        "update episodes
         set title = coalesce($2, title), description = coalesce($3, description), premium = coalesce($4, premium)
         where id = $1 returning *",
    )
    .bind(id)
    .bind(edit.title)
    .bind(edit.description)
    .bind(edit.premium)
    .fetch_one(&mut *tx)
    .await?;
    tx.commit().await?;
    Ok(Json(episode.with_public_link(&app)))
}

/// Delete an episode of your show.
#[utoipa::path(delete, path = "/episodes/{id}", responses((status = 204)))]
async fn delete_episode(State(app): State<App>, user: User, Path(id): Path<Uuid>) -> Result<StatusCode> {
    let mut tx = app.slice.begin().await?;
    lock_own(&mut tx, user, id).await?;
    sqlx::query("update episodes set deleted = true where id = $1").bind(id).execute(&mut *tx).await?;
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The newest episodes, for the monolith's home page.
async fn latest(State(app): State<App>) -> Result<Json<Vec<LatestEpisode>>> {
    let episodes = sqlx::query_as(
        "select episodes.id, episodes.title, premium, published_at, show_id, shows.title as show_title
         from episodes join shows on shows.id = show_id
         where published_at <= now() and not episodes.deleted and not shows.deleted
         order by published_at desc limit $1",
    )
    .bind(LATEST)
    .fetch_all(&app.db)
    .await?;
    Ok(Json(episodes))
}

pub async fn find(db: impl PgExecutor<'_>, id: Uuid) -> Result<Episode> {
    let episode = sqlx::query_as(
        "select episodes.* from episodes join shows on shows.id = show_id
         where episodes.id = $1 and not episodes.deleted and not shows.deleted",
    );
    episode.bind(id).fetch_optional(db).await?.ok_or(Error::NotFound("episode"))
}

/// Checks that the episode is the user's own, and locks its show.
pub async fn lock_own(tx: &mut Tx, user: User, id: Uuid) -> Result<()> {
    let episode = find(&mut **tx, id).await?;
    shows::lock_own(&mut **tx, user, episode.show_id).await.map(drop)
}

impl Episode {
    /// A premium episode always links to our own guarded route, even if it was imported with a link to elsewhere.
    pub fn with_public_link(mut self, app: &App) -> Self {
        let guarded = self.premium.then(|| audio::path(self.id));
        self.audio_url = self.audio_url.map(|link| app.public_url.absolute(&guarded.unwrap_or(link)));
        self
    }
}
