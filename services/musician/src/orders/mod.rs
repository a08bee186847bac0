//! Placing an order, and watching it. [`purchase`] carries it out.

pub mod operator;
pub mod purchase;
mod stock;

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use idempotency::{Claimed, Reply};
use runtime::{Error, IdempotencyKey, Json, List, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgPool};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use self::purchase::Purchase;
use self::stock::MAX_WAITING_PER_BUYER;
use crate::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(place_order, list_orders)).routes(routes!(get_order))
}

#[derive(Serialize, FromRow, ToSchema)]
struct Order {
    id: Uuid,
    release_id: Uuid,
    /// In minor units.
    price: i64,
    /// `pending`, `completed`, `rejected` once all is undone, or `stuck` while an undo keeps failing.
    #[schema(example = "completed")]
    status: String,
    /// Why it is rejected or being undone: `sold_out`, `insufficient_funds`, `already_owned` or `timed_out`.
    reason: Option<String>,
    /// The steps and undos that are over, oldest first.
    #[sqlx(skip)]
    steps: Vec<Step>,
    created_at: DateTime<Utc>,
}

/// The saga's entry without its error, which may name internal hosts.
#[derive(Serialize, ToSchema)]
#[schema(as = OrderStep)]
struct Step {
    /// `reserve`, `charge` or `grant`.
    step: String,
    /// `run` or `undo`.
    #[schema(value_type = String)]
    action: saga::Direction,
    /// `done`, `refused` or `timed_out`.
    #[schema(value_type = String)]
    outcome: saga::Ending,
    at: DateTime<Utc>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct NewOrder {
    #[schema(example = "0194265e-8a7c-7d1e-9f3b-5a6c7d8e9f00")]
    release_id: Uuid,
}

/// Buy a release with the money in your wallet. Read the order for its outcome.
#[utoipa::path(post, path = "/orders", params(IdempotencyKey), responses((status = 202, body = Order)))]
async fn place_order(
    State(app): State<App>,
    user: User,
    IdempotencyKey(key): IdempotencyKey,
    Json(new): Json<NewOrder>,
) -> Result<Reply> {
    let mut tx = match key.begin(app.db.begin().await?, user.id, &("POST /orders", &new)).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    #[derive(FromRow)]
    struct Placed {
        #[sqlx(flatten)]
        order: Order,
        #[sqlx(flatten)]
        purchase: Purchase,
    }
    let Placed { order, purchase } = sqlx::query_as(
        "with placed as (
             insert into orders (id, buyer_id, release_id, price)
             select $1, $2, id, price from releases where id = $3
             returning id, buyer_id, release_id, price, status, reason, created_at)
         select placed.*, placed.id as order_id, title as release_title, artist_id, owner_id as payee_id,
                copies is not null as limited
         from placed join releases on releases.id = release_id join artists on artists.id = artist_id",
    )
    .bind(Uuid::now_v7())
    .bind(user.id)
    .bind(new.release_id)
    .fetch_optional(&mut **tx)
    .await?
    .ok_or(Error::NotFound("release"))?;
    if purchase.limited && stock::waiting_orders(&mut tx, &purchase).await? > MAX_WAITING_PER_BUYER {
        let detail = format!("You have {MAX_WAITING_PER_BUYER} orders waiting for a copy of this release.");
        return Err(Error::Refused(StatusCode::TOO_MANY_REQUESTS, detail));
    }

    app.purchases.start(&mut tx, order.id, &purchase).await?;
    let reply = Reply::json(StatusCode::ACCEPTED, &order)?
        .location(system::service("musician").public_path(&format!("/orders/{}", order.id)));
    let reply = tx.commit(reply).await?;
    app.purchases.wake();
    Ok(reply)
}

/// List your orders.
#[utoipa::path(get, path = "/orders", params(Page), responses((status = 200, body = List<Order>)))]
async fn list_orders(State(app): State<App>, user: User, page: Page) -> Result<Json<List<Order>>> {
    let orders = sqlx::query_as(
        "select id, release_id, price, status, reason, created_at from orders
         where buyer_id = $1 and (created_at, id) < ($2, $3) order by created_at desc, id desc limit $4",
    )
    .bind(user.id);
    let mut orders = page.fetch(&app.db, orders, |order: &Order| (order.created_at, order.id)).await?;
    add_progress(&app.db, &mut orders.items).await?;
    Ok(Json(orders))
}

/// Read your order, with each step and undo.
#[utoipa::path(get, path = "/orders/{id}", responses((status = 200, body = Order)))]
async fn get_order(State(app): State<App>, user: User, Path(id): Path<Uuid>) -> Result<Json<Order>> {
    let order = sqlx::query_as(
        "select id, release_id, price, status, reason, created_at from orders where id = $1 and buyer_id = $2",
    );
    let order = order.bind(id).bind(user.id);
    let mut order = order.fetch_optional(&app.db).await?.ok_or(Error::NotFound("order"))?;
    add_progress(&app.db, std::slice::from_mut(&mut order)).await?;
    Ok(Json(order))
}

/// Adds each order's steps. Call it after reading the orders: read before, an ended order could lack its last step.
async fn add_progress(db: &PgPool, orders: &mut [Order]) -> sqlx::Result<()> {
    let ids: Vec<Uuid> = orders.iter().map(|order| order.id).collect();
    for saga in saga::find(db, &ids).await? {
        let Some(order) = orders.iter_mut().find(|order| order.id == saga.id) else { continue };
        if saga.state == saga::State::Stuck {
            order.status = "stuck".to_owned();
        }
        order.reason = saga.reason;
        let step = |saga::Entry { step, action, outcome, at, .. }| Step { step, action, outcome, at };
        order.steps = saga.history.into_iter().map(step).collect();
    }
    Ok(())
}
