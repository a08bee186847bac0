//! An episode's audio. Anyone plays a free one, and a premium one is for subscribers and the author.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use media::{FileBytes, Kind, Media};
use runtime::{Error, Json, Path, Query, Result, User};
use serde::Deserialize;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::episodes::{self, Episode};
use crate::links::{Link, Signed};
use crate::{App, shows, subscriptions};

/// How often the files of deleted episodes are freed. A delete only sets a flag, and may happen in the monolith.
pub const RELEASE_EVERY: Duration = Duration::from_secs(3600);

pub fn routes() -> OpenApiRouter<App> {
    (OpenApiRouter::new().routes(routes!(upload_episode_audio, play_episode)))
        .routes(routes!(link_to_episode))
        // Apple reads a file's type from the end of its address, so feeds add a name.
        .route("/episodes/{id}/audio/{name}", get(play_episode))
}

/// The episode's id, from a path that may end in a file name.
#[derive(Deserialize)]
pub struct Id {
    pub id: Uuid,
}

pub fn path(episode_id: Uuid) -> String {
    system::service("podcasts").public_path(&format!("/episodes/{episode_id}/audio"))
}

/// Upload the audio of your episode: MP3, M4A, Ogg or WAV, up to 1 GB.
#[utoipa::path(
    put, path = "/episodes/{id}/audio",
    request_body(content = FileBytes, content_type = "application/octet-stream"),
    responses((status = 200, body = Episode))
)]
async fn upload_episode_audio(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    request: Request,
) -> Result<Json<Episode>> {
    // Ownership is checked before the upload, to refuse early, and again after it. No transaction stays open between.
    let mut tx = app.slice.begin().await?;
    episodes::lock_own(&mut tx, user, id).await?;
    tx.rollback().await?;
    let upload = app.media.receive(Kind::Audio, request).await?;

    let mut tx = app.slice.begin().await?;
    episodes::lock_own(&mut tx, user, id).await?;
    upload.attach(&mut tx, id).await?;
    let episode: Episode =
        sqlx::query_as("update episodes set audio_url = $2, duration_seconds = $3 where id = $1 returning *")
            .bind(id)
            .bind(path(id))
            .bind(upload.file.duration_seconds)
            .fetch_one(&mut *tx)
            .await?;
    tx.commit().await?;
    Ok(Json(episode.with_public_link(&app)))
}

/// Play an episode. It honours `Range`. A premium one needs a signed link, or a subscriber's token.
#[utoipa::path(
    get, path = "/episodes/{id}/audio", security(()), params(("id" = Uuid, Path), Signed),
    responses(
        (status = 200, body = FileBytes, content_type = "audio/*"),
        (status = 307, description = "The episode was imported, and its audio is elsewhere.")
    )
)]
async fn play_episode(
    State(app): State<App>,
    user: Option<User>,
    Path(Id { id }): Path<Id>,
    Query(signed): Query<Signed>,
    request: Parts,
) -> Result<Response> {
    let episode = episodes::find(&app.db, id).await?;
    if episode.premium && !app.links.admits(id, &signed)? {
        let anonymous = "This episode is for subscribers. Sign in, and ask for a link to it.";
        must_be_allowed(&app, user.ok_or(Error::Unauthorized(anonymous.into()))?, &episode).await?;
    }
    match (app.media.find(id).await?, episode.audio_url) {
        (Some(file), _) => app.media.serve(&file, &request).await,
        (None, Some(url)) if !url.starts_with('/') => Ok(Redirect::temporary(&url).into_response()),
        (None, _) => Err(Error::NotFound("audio")),
    }
}

/// Get a short-lived link to an episode's audio, for a player that cannot send your token.
#[utoipa::path(post, path = "/episodes/{id}/link", responses((status = 200, body = Link)))]
async fn link_to_episode(State(app): State<App>, user: User, Path(id): Path<Uuid>) -> Result<Json<Link>> {
    let episode = episodes::find(&app.db, id).await?;
    if episode.premium {
        must_be_allowed(&app, user, &episode).await?;
    }
    episode.audio_url.as_ref().ok_or(Error::NotFound("audio"))?;
    Ok(Json(app.links.sign(&episode, &app.public_url)))
}

async fn must_be_allowed(app: &App, user: User, episode: &Episode) -> Result<()> {
    let show = shows::find(&app.db, episode.show_id).await?;
    if !subscriptions::may_listen(&app.db, user, &show).await? {
        return Err(Error::Forbidden("This episode is for the show's subscribers.".into()));
    }
    Ok(())
}

/// Frees the audio and the covers of deleted episodes and shows.
pub async fn release_deleted(app: App) -> Result<()> {
    let owners: Vec<Uuid> = sqlx::query_scalar(
        "select owner_id from media_files where owner_id in (
             select id from episodes where deleted and audio_url like '/%'
             union all select id from shows where deleted
             union all select episodes.id from shows join episodes on show_id = shows.id
                       where shows.deleted and not episodes.deleted)",
    )
    .fetch_all(&app.db)
    .await?;
    Media::release(&app.db, &owners).await
}
