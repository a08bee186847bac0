//! Repeats of a request whose work goes on after its commit.

use std::time::Duration;

use axum::http::StatusCode;
use idempotency::{Claimed, Error, Reply};
use sqlx::PgPool;
use testkit::eventually;

use crate::{ADA, key, pay, sent, shop};

pub async fn begin_payment(pool: &PgPool, running_for: Duration) {
    let claimed = key().begin(pool.begin().await.unwrap(), ADA, &("pay", 999)).await.unwrap();
    let Claimed::First(claim) = claimed else { panic!("the key is taken") };
    let unknown = Reply::json(StatusCode::ACCEPTED, &"pending").unwrap();
    claim.commit_provisional(unknown, running_for).await.unwrap();
}

#[tokio::test]
async fn a_repeat_is_held_off_until_the_outcome_replaces_the_provisional_reply() {
    let db = shop().await;
    begin_payment(&db.pool, Duration::from_secs(3600)).await;
    assert!(matches!(pay(&db.pool, ADA, 999).await, Err(Error::Running)));

    let mut tx = db.pool.begin().await.unwrap();
    key().store(&mut tx, ADA, Reply::json(StatusCode::CREATED, &"paid").unwrap()).await.unwrap();
    tx.commit().await.unwrap();

    let (status, _, body) = sent(pay(&db.pool, ADA, 999).await.unwrap()).await;
    assert_eq!((status, body.as_str()), (StatusCode::CREATED, r#""paid""#));
}

#[tokio::test]
async fn a_key_whose_request_died_after_the_commit_does_not_stay_running() {
    let db = shop().await;
    begin_payment(&db.pool, Duration::from_millis(200)).await;

    let reply = eventually(|| pay(&db.pool, ADA, 999), Result::is_ok).await.unwrap();
    assert_eq!(sent(reply).await.0, StatusCode::ACCEPTED);
}
