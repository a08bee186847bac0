//! Which keys are forgotten, and which are not.

use std::time::Duration;

use axum::http::StatusCode;
use idempotency::{Reply, prune};
use sqlx::PgPool;

use crate::provisional::begin_payment;
use crate::{ADA, BOB, key, pay, payments, sent, shop};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

async fn let_two_days_pass(pool: &PgPool) {
    let age =
        sqlx::query("update idempotency_keys set created_at = created_at - $1, stored_at = stored_at - $1");
    age.bind(2 * DAY).execute(pool).await.unwrap();
}

#[tokio::test]
async fn old_keys_are_forgotten_however_many_they_are_and_recent_ones_are_kept() {
    let db = shop().await;
    pay(&db.pool, ADA, 1).await.unwrap();
    let crowd = "insert into idempotency_keys (owner, key, fingerprint)
                 select gen_random_uuid(), 'key', '' from generate_series(1, 12000)";
    sqlx::query(crowd).execute(&db.pool).await.unwrap();
    let_two_days_pass(&db.pool).await;
    pay(&db.pool, BOB, 2).await.unwrap();

    assert_eq!(prune(&db.pool, DAY).await.unwrap(), 12_001);

    pay(&db.pool, ADA, 1).await.unwrap();
    pay(&db.pool, BOB, 2).await.unwrap();
    assert_eq!(payments(&db.pool).await, [1, 2, 1]);
}

#[tokio::test]
async fn a_key_is_kept_until_its_outcome_is_known_and_its_age_counts_from_then() {
    let db = shop().await;
    begin_payment(&db.pool, Duration::ZERO).await;
    let status_after_pruning = async || {
        assert_eq!(prune(&db.pool, DAY).await.unwrap(), 0);
        sent(pay(&db.pool, ADA, 999).await.unwrap()).await.0
    };

    let_two_days_pass(&db.pool).await;
    assert_eq!(status_after_pruning().await, StatusCode::ACCEPTED);

    let mut tx = db.pool.begin().await.unwrap();
    key().store(&mut tx, ADA, Reply::json(StatusCode::OK, &"paid").unwrap()).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(status_after_pruning().await, StatusCode::OK);

    let_two_days_pass(&db.pool).await;
    assert_eq!(prune(&db.pool, DAY).await.unwrap(), 1);
}
