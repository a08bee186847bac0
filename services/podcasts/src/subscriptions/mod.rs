//! Paid subscriptions: their routes, and who may play premium episodes. `saga.rs` handles the payment.

pub mod saga;
mod sweep;

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use contracts::Price;
use idempotency::{Claimed, Reply};
use runtime::{Error, IdempotencyKey, Json, List, Page, Path, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgExecutor};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;
use crate::shows::{self, Show};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(subscribe))
        .routes(routes!(list_subscriptions))
        .routes(routes!(get_subscription))
}

#[derive(Serialize, FromRow, ToSchema)]
struct Subscription {
    id: Uuid,
    listener_id: Uuid,
    show_id: Uuid,
    show_title: String,
    /// In minor units.
    price: i64,
    /// `pending`, `active`, `declined`, `failed`, `refunded` or `expired`.
    #[schema(example = "active")]
    status: String,
    created_at: DateTime<Utc>,
    /// It is null until the subscription has been active.
    expires_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize, ToSchema)]
struct NewSubscription {
    /// The show's price as you saw it. Its author can change it at any moment, and no other price is charged.
    price: Price,
}

/// Buy thirty days of a paid show, from your wallet. Read the subscription to see how it ends.
#[utoipa::path(
    post, path = "/shows/{id}/subscriptions", params(IdempotencyKey),
    responses(
        (status = 202, body = Subscription),
        (status = 409, description = "The price has changed, or you have a pending or active subscription."),
    )
)]
async fn subscribe(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    IdempotencyKey(key): IdempotencyKey,
    Json(new): Json<NewSubscription>,
) -> Result<Reply> {
    let request = ("POST /shows/{id}/subscriptions", id, new.price);
    let mut tx = match key.begin(app.db.begin().await?, user.id, &request).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let show = shows::find(&mut **tx, id).await?;
    if show.price == 0 {
        return Err(Error::Invalid("This show is free, so it takes no subscriptions.".into()));
    }
    if show.author_id == user.id {
        return Err(Error::Invalid("This is your own show, so you can hear all of it already.".into()));
    }

    // A 409 is stored too. Otherwise a delayed copy of this request could succeed after the client was told it failed.
    let reply = if show.price != new.price.0 {
        let detail = format!("The price has changed: it is {} minor units, not {}.", show.price, new.price.0);
        Reply::capture(Error::Conflict(detail)).await?
    } else if let Some(subscription) = saga::request(&mut tx, &app, user.id, show).await? {
        Reply::json(StatusCode::ACCEPTED, &subscription)?
            .location(system::service("podcasts").public_path(&format!("/subscriptions/{}", subscription.id)))
    } else {
        let detail = "You already have a pending or active subscription to this show.";
        Reply::capture(Error::Conflict(detail.into())).await?
    };
    Ok(tx.commit(reply).await?)
}

/// List your subscriptions.
#[utoipa::path(get, path = "/subscriptions", params(Page), responses((status = 200, body = List<Subscription>)))]
async fn list_subscriptions(
    State(app): State<App>,
    user: User,
    page: Page,
) -> Result<Json<List<Subscription>>> {
    let subscriptions = sqlx::query_as(
        "select * from subscriptions where listener_id = $1 and (created_at, id) < ($2, $3)
         order by created_at desc, id desc limit $4",
    )
    .bind(user.id);
    Ok(Json(page.fetch(&app.db, subscriptions, |last: &Subscription| (last.created_at, last.id)).await?))
}

/// Read one of your subscriptions.
#[utoipa::path(get, path = "/subscriptions/{id}", responses((status = 200, body = Subscription)))]
async fn get_subscription(
    State(app): State<App>,
    user: User,
    Path(id): Path<Uuid>,
) -> Result<Json<Subscription>> {
    let own = sqlx::query_as("select * from subscriptions where id = $1 and listener_id = $2");
    let subscription = own.bind(id).bind(user.id).fetch_optional(&app.db).await?;
    Ok(Json(subscription.ok_or(Error::NotFound("subscription"))?))
}

/// Whether the show's premium episodes are open to this user: its author, or an active subscriber.
pub async fn may_listen(db: impl PgExecutor<'_>, user: User, show: &Show) -> Result<bool> {
    if user.id == show.author_id {
        return Ok(true);
    }
    // The time is checked here too, so access ends on the second and not at the next sweep.
    let subscribed = sqlx::query_scalar(
        "select exists (
             select from subscriptions
             where show_id = $1 and listener_id = $2 and status = 'active' and expires_at > now()
         )",
    );
    Ok(subscribed.bind(show.id).bind(user.id).fetch_one(db).await?)
}
