//! Owners that are text, beside those that are UUIDs.

use uuid::Uuid;

use crate::{ADA, key, pay, payments, shop};

#[tokio::test]
async fn each_text_is_an_owner_with_keys_of_its_own() {
    let db = shop().await;
    let (long, id) = ("a".repeat(100_000), Uuid::new_v4().to_string());
    let owners = ["ada", "Ada", "", "ада\0", &long, &id, &id.replace('-', "")];
    for owner in owners.repeat(2) {
        pay(&db.pool, owner, 1).await.unwrap();
    }
    assert_eq!(payments(&db.pool).await.len(), owners.len());
}

#[tokio::test]
async fn a_uuid_is_stored_as_it_is_and_its_text_is_the_same_owner() {
    let db = shop().await;
    pay(&db.pool, ADA, 1).await.unwrap();
    pay(&db.pool, &ADA.to_string(), 1).await.unwrap();

    assert_eq!(payments(&db.pool).await, [1]);
    let stored = sqlx::query_scalar::<_, Uuid>("select owner from idempotency_keys");
    assert_eq!(stored.fetch_all(&db.pool).await.unwrap(), [ADA]);
}

#[tokio::test]
async fn a_name_that_spells_the_hash_of_another_name_is_another_owner() {
    let db = shop().await;
    pay(&db.pool, "ada", 1).await.unwrap();
    let stored = sqlx::query_scalar("select owner::text from idempotency_keys");
    let hash: String = stored.fetch_one(&db.pool).await.unwrap();
    assert_eq!(hash, "fdee430d-40bd-87de-aac1-86cd9790033d");

    pay(&db.pool, &hash, 1).await.unwrap();
    assert_eq!(payments(&db.pool).await, [1, 1]);
}

/// Rows carry these ids, so a release that derived others would create a repeat's row again.
#[test]
fn derived_ids_never_change() {
    let id = key().derive_id(ADA, &("pay", 999)).unwrap();
    assert_eq!(id.to_string(), "ff1a2695-057b-89f7-bba1-2e0b13e15392");
}
