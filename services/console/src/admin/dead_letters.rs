//! The dead letters of all services. An id is unique across them, so each call simply asks them all.

use std::cmp::Reverse;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use contracts::operations::{DeadLetter, DeadLetterDetails, DeadLetters, DeadLettersChanged};
use futures::future::join_all;
use rpc::{CallError, Client};
use runtime::{Error, Json, List, Page, Path, Result};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

/// As many as a page of the list holds.
const MAX_IDS: usize = 200;
/// Longer than usual, because a discard waits until the inbox has finished its current batch for that partition.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(7);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_dead_letters))
        .routes(routes!(show_dead_letter, discard_dead_letter))
        .routes(routes!(replay_dead_letter))
        .routes(routes!(replay_dead_letters))
        .routes(routes!(discard_dead_letters))
}

#[derive(Deserialize, ToSchema)]
struct DeadLetterIds {
    #[schema(max_items = 200, example = json!(["0194265e-8a7c-7d1e-9f3b-5a6c7d8e9f00"]))]
    ids: Vec<Uuid>,
}

/// List the dead letters.
#[utoipa::path(get, path = "/admin/dead-letters", params(Page), responses((status = 200, body = DeadLetters)))]
async fn list_dead_letters(State(app): State<App>, page: Page) -> Json<DeadLetters> {
    let path = &format!("/dead-letters?after={}&limit={}", page.id, page.rows());
    let (answers, unavailable) = ask_all(&app, |service| service.get::<Vec<DeadLetter>>(path)).await;
    let mut letters = Vec::new();
    for (service, answer) in answers {
        letters.extend(answer.into_iter().map(|letter| DeadLetter { service: service.into(), ..letter }));
    }
    // An id begins with the time at which its event was set aside.
    letters.sort_by_key(|letter| Reverse(letter.id));
    let List { items, next } = page.list(letters, |letter| (letter.failed_at, letter.id));
    Json(DeadLetters { items, next, unavailable })
}

/// Read a dead letter, with its bytes and what waits behind it.
#[utoipa::path(get, path = "/admin/dead-letters/{id}", responses((status = 200, body = DeadLetterDetails)))]
async fn show_dead_letter(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<DeadLetterDetails>> {
    #[derive(Deserialize)]
    struct Found {
        letter: DeadLetter,
        payload: Vec<u8>,
        behind: Vec<String>,
    }

    let path = &format!("/dead-letters/{id}");
    let (mut answers, unavailable) = ask_all(&app, |service| service.get::<Found>(path)).await;
    let (service, Found { letter, payload, behind }) =
        answers.pop().ok_or_else(|| not_found(&unavailable))?;
    Ok(Json(DeadLetterDetails {
        letter: DeadLetter { service: service.into(), ..letter },
        payload: String::from_utf8_lossy(&payload).into_owned(),
        payload_base64: BASE64_STANDARD.encode(payload),
        behind,
    }))
}

/// Give a dead letter one more attempt. If that fails, it is back in the list under the same id.
#[utoipa::path(post, path = "/admin/dead-letters/{id}/replay", responses((status = 202)))]
async fn replay_dead_letter(State(app): State<App>, Path(id): Path<Uuid>) -> Result<StatusCode> {
    change_one(&app, "/dead-letters/replay", id).await.map(|()| StatusCode::ACCEPTED)
}

/// Give up on a dead letter for good, and let the events behind it go on.
#[utoipa::path(delete, path = "/admin/dead-letters/{id}", responses((status = 204)))]
async fn discard_dead_letter(State(app): State<App>, Path(id): Path<Uuid>) -> Result<StatusCode> {
    change_one(&app, "/dead-letters/discard", id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Replay many dead letters.
#[utoipa::path(post, path = "/admin/dead-letters/replay", responses((status = 200, body = DeadLettersChanged)))]
async fn replay_dead_letters(
    State(app): State<App>,
    Json(chosen): Json<DeadLetterIds>,
) -> Result<Json<DeadLettersChanged>> {
    change(&app, "/dead-letters/replay", &chosen.ids).await.map(Json)
}

/// Discard many dead letters.
#[utoipa::path(post, path = "/admin/dead-letters/discard", responses((status = 200, body = DeadLettersChanged)))]
async fn discard_dead_letters(
    State(app): State<App>,
    Json(chosen): Json<DeadLetterIds>,
) -> Result<Json<DeadLettersChanged>> {
    change(&app, "/dead-letters/discard", &chosen.ids).await.map(Json)
}

async fn change(app: &App, path: &str, ids: &[Uuid]) -> Result<DeadLettersChanged> {
    if ids.len() > MAX_IDS {
        return Err(Error::Invalid(format!("`ids` must hold at most {MAX_IDS}, not {}.", ids.len())));
    }
    let (answers, unavailable) = ask_all(app, |service| async move {
        service.with_timeout(CHANGE_TIMEOUT).post::<Vec<Uuid>>(path, &ids).await
    })
    .await;
    Ok(DeadLettersChanged { ids: answers.into_iter().flat_map(|(_, ids)| ids).collect(), unavailable })
}

/// For a call about one dead letter, which must exist.
async fn change_one(app: &App, path: &str, id: Uuid) -> Result<()> {
    let changed = change(app, path, &[id]).await?;
    if changed.ids.is_empty() { Err(not_found(&changed.unavailable)) } else { Ok(()) }
}

/// Each service's answer, and the names of those that gave none. While one service is down, the dead letters of the
/// others still show.
async fn ask_all<'a, T, F: Future<Output = Result<T, CallError>>>(
    app: &'a App,
    ask: impl Fn(&'a Client) -> F,
) -> (Vec<(&'static str, T)>, Vec<String>) {
    let services: Vec<_> = app.services.on_kafka().collect();
    let asked: Vec<_> = services.iter().copied().map(ask).collect();
    let (mut answers, mut unavailable) = (Vec::new(), Vec::new());
    for (outcome, service) in join_all(asked).await.into_iter().zip(services) {
        match outcome {
            Ok(answer) => answers.push((service.service(), answer)),
            // It has no such dead letter, or no inbox at all.
            Err(CallError::Refused { status: StatusCode::NOT_FOUND, .. }) => {}
            Err(_) => unavailable.push(service.service().to_owned()),
        }
    }
    (answers, unavailable)
}

fn not_found(unavailable: &[String]) -> Error {
    match unavailable {
        [] => Error::NotFound("dead letter"),
        _ => {
            Error::Unavailable(format!("It may be with {}, which did not answer.", unavailable.join(" or ")))
        }
    }
}
