//! Repeats of a request whose work and key share one transaction.

use std::collections::HashMap;

use axum::http::StatusCode;
use idempotency::{Claimed, Error, Reply};
use tokio::task::JoinSet;

use crate::{ADA, BOB, insert_payment, key, pay, pay_in, payments, sent, shop};

#[tokio::test]
async fn ten_requests_at_once_and_one_afterwards_pay_once_and_get_one_reply() {
    let db = shop().await;
    let mut requests = JoinSet::new();
    for _ in 0..10 {
        let pool = db.pool.clone();
        requests.spawn(async move { pay(&pool, ADA, 999).await.unwrap() });
    }
    let mut replies = requests.join_all().await;
    replies.push(pay(&db.pool, ADA, 999).await.unwrap());

    assert_eq!(payments(&db.pool).await, [999]);
    let mut replayed = 0;
    for reply in replies {
        let (status, headers, body) = sent(reply).await;
        assert_eq!((status, body.as_str()), (StatusCode::CREATED, "1"));
        assert_eq!(headers["content-type"], "application/json");
        assert_eq!(headers["location"], "/payments/1");
        replayed += usize::from(headers.contains_key("idempotent-replayed"));
    }
    assert_eq!(replayed, 10);
}

#[tokio::test]
async fn a_request_that_dies_before_its_commit_frees_the_key() {
    let db = shop().await;
    let mut dying = db.pool.begin().await.unwrap();
    pay_in(&mut dying, ADA, 999).await.unwrap();
    sqlx::query("select pg_terminate_backend(pg_backend_pid())").execute(&mut *dying).await.unwrap_err();

    let (status, headers, _) = sent(pay(&db.pool, ADA, 999).await.unwrap()).await;
    assert_eq!(status, StatusCode::CREATED);
    assert!(!headers.contains_key("idempotent-replayed"));
    assert_eq!(payments(&db.pool).await, [999]);
}

#[tokio::test]
async fn a_repeat_that_waits_past_the_lock_timeout_is_told_to_try_again() {
    let db = shop().await;
    let mut first = db.pool.begin().await.unwrap();
    pay_in(&mut first, ADA, 999).await.unwrap();

    let mut repeat = db.pool.begin().await.unwrap();
    sqlx::query("set local lock_timeout = '50ms'").execute(&mut *repeat).await.unwrap();
    assert_eq!(pay_in(&mut repeat, ADA, 999).await.unwrap_err().status(), StatusCode::CONFLICT);
}

#[tokio::test]
async fn a_key_reused_for_another_amount_is_refused_and_does_nothing() {
    let db = shop().await;
    pay(&db.pool, ADA, 999).await.unwrap();
    assert_eq!(pay(&db.pool, ADA, 1).await.unwrap_err().status(), StatusCode::UNPROCESSABLE_ENTITY);
    assert_eq!(payments(&db.pool).await, [999]);
}

#[tokio::test]
async fn another_user_with_the_same_key_gets_a_payment_of_their_own() {
    let db = shop().await;
    pay(&db.pool, ADA, 999).await.unwrap();
    assert_eq!(sent(pay(&db.pool, BOB, 999).await.unwrap()).await.2, "2");
    assert_eq!(sent(pay(&db.pool, ADA, 999).await.unwrap()).await.2, "1");
}

#[tokio::test]
async fn a_captured_refusal_is_replayed_whatever_the_order_of_the_requests_fields() {
    let db = shop().await;
    let request = || (0..20).map(|field| (field.to_string(), field)).collect::<HashMap<_, _>>();
    let mut tx = db.pool.begin().await.unwrap();
    assert!(key().claim(&mut tx, ADA, &request()).await.unwrap().is_none());
    let refusal = Reply::capture((StatusCode::PAYMENT_REQUIRED, "declined")).await.unwrap();
    key().store(&mut tx, ADA, refusal).await.unwrap();

    let (status, headers, body) = sent(key().claim(&mut tx, ADA, &request()).await.unwrap().unwrap()).await;
    assert_eq!((status, body.as_str()), (StatusCode::PAYMENT_REQUIRED, "declined"));
    assert_eq!(headers["content-type"], "text/plain; charset=utf-8");
}

#[tokio::test]
async fn storing_without_a_claim_is_an_error() {
    let db = shop().await;
    let mut tx = db.pool.begin().await.unwrap();
    let stored = key().store(&mut tx, ADA, Reply::json(StatusCode::OK, &1).unwrap()).await;
    assert!(matches!(stored, Err(Error::Unclaimed)));
}

#[tokio::test]
async fn a_claim_that_is_dropped_undoes_its_work_and_frees_the_key() {
    let db = shop().await;
    let claimed = key().begin(db.pool.begin().await.unwrap(), ADA, &("pay", 1)).await.unwrap();
    let Claimed::First(mut claim) = claimed else { panic!("the key is taken") };
    insert_payment(&mut claim, 1).await.unwrap();
    drop(claim);

    pay(&db.pool, ADA, 999).await.unwrap();
    assert_eq!(payments(&db.pool).await, [999]);
}
