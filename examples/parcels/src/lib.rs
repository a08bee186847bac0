//! A parcel service. Sending a parcel publishes an event, and billing charges for it exactly once.

use std::num::NonZeroU16;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use events::{Envelope, Event};
use inbox::{Inbox, Tx};
use outbox::Outbox;
use rdkafka::ClientConfig;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

const CENTS_PER_GRAM: i64 = 2;

#[derive(Serialize, Deserialize)]
pub struct ParcelSent {
    pub parcel_id: Uuid,
    pub customer_id: Uuid,
    pub grams: i32,
}

impl Event for ParcelSent {
    const TYPE: &'static str = "shop.parcel.sent.v1";
    const TOPIC: &'static str = "shop.parcels";

    fn key(&self) -> String {
        self.parcel_id.to_string()
    }
}

#[derive(Clone)]
struct App {
    db: PgPool,
    outbox: Outbox,
}

/// Serves, relays and consumes until `stop` is cancelled.
pub async fn run(
    listener: TcpListener,
    db: PgPool,
    kafka: ClientConfig,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // Unlike `Migrator::run`, this ignores the pool's timeouts, and the migrations of a newer build after a rollback.
    pg::migrator::run(&db, sqlx::migrate!()).await?;
    outbox::migrate(&db).await?;
    inbox::migrate(&db).await?;

    let outbox = Outbox::new("/parcels").publishes::<ParcelSent>();
    let relay = outbox.relay(&db, &kafka);
    let billing = Inbox::new("billing", &db, &kafka, ()).on(charge);
    let routes = Router::new().route("/parcels", post(send)).route("/bills/{customer_id}", get(bill));
    let server = axum::serve(listener, routes.with_state(App { db, outbox }))
        .with_graceful_shutdown(stop.clone().cancelled_owned());

    let (served, (), ()) = tokio::join!(server, relay.run(stop.clone()), billing.run(stop));
    Ok(served?)
}

#[derive(Deserialize)]
struct NewParcel {
    customer_id: Uuid,
    grams: NonZeroU16,
}

/// The parcel and its event commit together, or neither does.
async fn send(State(app): State<App>, Json(new): Json<NewParcel>) -> Result<Json<ParcelSent>, StatusCode> {
    let sent =
        ParcelSent { parcel_id: Uuid::now_v7(), customer_id: new.customer_id, grams: new.grams.get().into() };
    let mut tx = app.db.begin().await.map_err(unavailable)?;
    let insert = sqlx::query("insert into parcels (id, customer_id, grams) values ($1, $2, $3)");
    insert
        .bind(sent.parcel_id)
        .bind(sent.customer_id)
        .bind(sent.grams)
        .execute(&mut *tx)
        .await
        .map_err(unavailable)?;
    app.outbox.publish(&mut tx, &sent).await.map_err(unavailable)?;
    tx.commit().await.map_err(unavailable)?;
    Ok(Json(sent))
}

/// Adding to a bill twice would be wrong. The inbox commits the event's id in `tx`, so this takes effect once.
async fn charge(tx: &mut Tx, _: &(), event: Envelope<ParcelSent>) -> anyhow::Result<()> {
    let add = sqlx::query(
        "insert into bills (customer_id, cents) values ($1, $2)
         on conflict (customer_id) do update set cents = bills.cents + excluded.cents",
    );
    add.bind(event.data.customer_id)
        .bind(i64::from(event.data.grams) * CENTS_PER_GRAM)
        .execute(&mut **tx)
        .await?;
    Ok(())
}

/// What a customer owes, in cents.
async fn bill(State(app): State<App>, Path(customer_id): Path<Uuid>) -> Result<Json<i64>, StatusCode> {
    let cents = sqlx::query_scalar("select cents from bills where customer_id = $1").bind(customer_id);
    Ok(Json(cents.fetch_optional(&app.db).await.map_err(unavailable)?.unwrap_or(0)))
}

fn unavailable(error: impl std::error::Error) -> StatusCode {
    tracing::error!(%error, "request failed");
    StatusCode::SERVICE_UNAVAILABLE
}
