//! A service's dead letters, on its internal listener. The console gathers those of all services.

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use inbox::dead_letters::{self, DeadLetter, Details};
use serde::Deserialize;
use sqlx::PgPool;
use uuid::Uuid;

use crate::{Error, Json, Path, Query, Result};

pub(crate) fn routes() -> Router<PgPool> {
    Router::new()
        .route("/dead-letters", get(list))
        .route("/dead-letters/{id}", get(show))
        .route("/dead-letters/replay", post(replay))
        .route("/dead-letters/discard", post(discard))
}

#[derive(Deserialize)]
struct Range {
    after: Option<Uuid>,
    limit: u16,
}

async fn list(State(db): State<PgPool>, Query(range): Query<Range>) -> Result<Json<Vec<DeadLetter>>> {
    Ok(Json(dead_letters::list(&db, range.after, range.limit.into()).await?))
}

async fn show(State(db): State<PgPool>, Path(id): Path<Uuid>) -> Result<Json<Details>> {
    dead_letters::show(&db, id).await?.map(Json).ok_or(Error::NotFound("dead letter"))
}

async fn replay(State(db): State<PgPool>, Json(ids): Json<Vec<Uuid>>) -> Result<Json<Vec<Uuid>>> {
    Ok(Json(dead_letters::replay(&db, &ids).await?))
}

async fn discard(State(db): State<PgPool>, Json(ids): Json<Vec<Uuid>>) -> Result<Json<Vec<Uuid>>> {
    Ok(Json(dead_letters::discard(&db, &ids).await?))
}
