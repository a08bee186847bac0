//! Who follows which show or artist.
//!
//! The id is not checked with its owner. Following works while that service is down, and an id
//! that names nothing is never heard from.

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use runtime::{Error, Json, List, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

/// More than anyone listens to. We accept any id, so without a limit one user could fill the table.
const MAX_FOLLOWS: i64 = 5000;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(follow, unfollow)).routes(routes!(list_follows))
}

/// What can be followed.
#[derive(Clone, Copy, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Followed {
    Shows,
    Artists,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Target {
    #[param(inline)]
    kind: Followed,
    /// The id of the show or the artist.
    id: Uuid,
}

#[derive(Serialize, FromRow, ToSchema)]
struct Follow {
    kind: Followed,
    /// The id of the show or the artist.
    id: Uuid,
    created_at: DateTime<Utc>,
}

/// Follow a show or an artist.
#[utoipa::path(put, path = "/follows/{kind}/{id}", params(Target), responses((status = 204)))]
async fn follow(State(app): State<App>, user: User, Path(target): Path<Target>) -> Result<StatusCode> {
    let has_room: bool = sqlx::query_scalar(
        "with others as (
             select count(*) < $4 as has_room from follows where user_id = $3 and id <> $2
         ), added as (
             insert into follows (kind, id, user_id) select $1, $2, $3 from others where has_room
             on conflict do nothing
         )
         select has_room from others",
    )
    .bind(target.kind)
    .bind(target.id)
    .bind(user.id)
    .bind(MAX_FOLLOWS)
    .fetch_one(&app.db)
    .await?;
    if !has_room {
        return Err(Error::Invalid(format!("You can follow at most {MAX_FOLLOWS} shows and artists.")));
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Stop following a show or an artist.
#[utoipa::path(delete, path = "/follows/{kind}/{id}", params(Target), responses((status = 204)))]
async fn unfollow(State(app): State<App>, user: User, Path(target): Path<Target>) -> Result<StatusCode> {
    let delete = sqlx::query("delete from follows where (kind, id, user_id) = ($1, $2, $3)");
    delete.bind(target.kind).bind(target.id).bind(user.id).execute(&app.db).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List what you follow.
#[utoipa::path(get, path = "/follows", params(Page), responses((status = 200, body = List<Follow>)))]
async fn list_follows(State(app): State<App>, user: User, page: Page) -> Result<Json<List<Follow>>> {
    let follows = sqlx::query_as(
        "select kind, id, created_at from follows where user_id = $1 and (created_at, id) < ($2, $3)
         order by created_at desc, id desc limit $4",
    )
    .bind(user.id);
    Ok(Json(page.fetch(&app.db, follows, |follow: &Follow| (follow.created_at, follow.id)).await?))
}
