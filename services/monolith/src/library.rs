//! The releases that each user owns. Granting one is the last step of musician's order saga.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::put;
use chrono::{DateTime, Utc};
use contracts::commands::{Grant, GrantOutcome};
use runtime::{Json, List, Page, Path, Result, User};
use serde::Serialize;
use sqlx::{FromRow, PgPool};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(library))
}

pub fn commands() -> Router<App> {
    Router::new().route("/grants/{order_id}", put(grant).delete(revoke))
}

#[derive(Serialize, FromRow, ToSchema)]
struct Owned {
    release_id: Uuid,
    order_id: Uuid,
    created_at: DateTime<Utc>,
}

/// List the releases that you own.
#[utoipa::path(get, path = "/library", params(Page), responses((status = 200, body = List<Owned>)))]
async fn library(State(app): State<App>, user: User, page: Page) -> Result<Json<List<Owned>>> {
    let owned = sqlx::query_as(
        "select release_id, order_id, created_at from library.grants
         where user_id = $1 and outcome = 'granted' and (created_at, order_id) < ($2, $3)
         order by created_at desc, order_id desc limit $4",
    )
    .bind(user.id);
    Ok(Json(page.fetch(&app.db, owned, |owned: &Owned| (owned.created_at, owned.order_id)).await?))
}

async fn grant(
    State(app): State<App>,
    Path(order_id): Path<Uuid>,
    Json(grant): Json<Grant>,
) -> Result<Json<GrantOutcome>> {
    if record(&app.db, order_id, &grant, "granted").await? {
        return Ok(Json(GrantOutcome::Granted));
    }
    // Either the user owns the release through another order, or this order already has an outcome, which stands.
    record(&app.db, order_id, &grant, "already_owned").await?;
    let stored = sqlx::query_scalar("select to_jsonb(outcome) from library.grants where order_id = $1");
    let sqlx::types::Json(outcome) = stored.bind(order_id).fetch_one(&app.db).await?;
    Ok(Json(outcome))
}

async fn record(db: &PgPool, order_id: Uuid, grant: &Grant, outcome: &str) -> sqlx::Result<bool> {
    let inserted = sqlx::query(
        "insert into library.grants (order_id, outcome, user_id, release_id) values ($1, $2, $3, $4)
         on conflict do nothing",
    )
    .bind(order_id)
    .bind(outcome)
    .bind(grant.user_id)
    .bind(grant.release_id)
    .execute(db)
    .await?;
    Ok(inserted.rows_affected() == 1)
}

/// Revokes only what this order granted. If the grant is still on its way, this leaves a row that will refuse it.
async fn revoke(State(app): State<App>, Path(order_id): Path<Uuid>) -> Result<StatusCode> {
    sqlx::query(
        "insert into library.grants (order_id, outcome) values ($1, 'cancelled')
         on conflict (order_id) do update set outcome = 'cancelled' where grants.outcome = 'granted'",
    )
    .bind(order_id)
    .execute(&app.db)
    .await?;
    Ok(StatusCode::NO_CONTENT)
}
