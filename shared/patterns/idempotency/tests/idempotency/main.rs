//! A small payment handler on real PostgreSQL, repeated, raced and interrupted.

mod headers;
mod owners;
mod provisional;
mod pruning;
mod repeats;

use axum::body::to_bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use idempotency::{Claimed, Error, Key, Owner, Reply};
use sqlx::{PgPool, Postgres, Transaction};
use testkit::Database;
use uuid::Uuid;

const ADA: Uuid = Uuid::from_u128(1);
const BOB: Uuid = Uuid::from_u128(2);

async fn shop() -> Database {
    let db = Database::new().await;
    idempotency::migrate(&db.pool).await.unwrap();
    sqlx::query("create table payments (id serial, amount bigint)").execute(&db.pool).await.unwrap();
    db
}

fn key() -> Key {
    "the-key".parse().unwrap()
}

/// The handler, in a transaction that the test commits or kills.
async fn pay_in(tx: &mut Transaction<'_, Postgres>, user: Uuid, amount: i64) -> Result<Reply, Error> {
    if let Some(first) = key().claim(tx, user, &("pay", amount)).await? {
        return Ok(first);
    }
    let reply = insert_payment(tx, amount).await?;
    key().store(tx, user, reply).await
}

async fn insert_payment(tx: &mut Transaction<'_, Postgres>, amount: i64) -> Result<Reply, Error> {
    let id: i32 = sqlx::query_scalar("insert into payments (amount) values ($1) returning id")
        .bind(amount)
        .fetch_one(&mut **tx)
        .await?;
    Ok(Reply::json(StatusCode::CREATED, &id)?.location(format!("/payments/{id}")))
}

async fn pay(pool: &PgPool, user: impl Into<Owner>, amount: i64) -> Result<Reply, Error> {
    let mut tx = match key().begin(pool.begin().await?, user, &("pay", amount)).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let reply = insert_payment(&mut tx, amount).await?;
    tx.commit(reply).await
}

async fn payments(pool: &PgPool) -> Vec<i64> {
    sqlx::query_scalar("select amount from payments order by id").fetch_all(pool).await.unwrap()
}

/// A reply as the client sees it.
async fn sent(reply: Reply) -> (StatusCode, HeaderMap, String) {
    let (head, body) = reply.into_response().into_parts();
    (head.status, head.headers, String::from_utf8(to_bytes(body, 1024).await.unwrap().into()).unwrap())
}
