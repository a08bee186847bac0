//! Listing and retrying.

use saga::{Report, State};
use uuid::Uuid;

use crate::trips::{Agency, PATIENT};
use crate::world::{ALWAYS, Fault};

#[tokio::test]
async fn sagas_are_listed_newest_first_in_pages_and_by_state() {
    let agency = Agency::open().await;
    let replica = agency.replica(PATIENT);
    let completed = agency.start(&[]).await;
    let undone = agency.start(&[("pay", Fault::Refuse)]).await;
    agency.outcome(completed).await;
    agency.outcome(undone).await;
    replica.stop().await;
    let running = agency.start(&[]).await;

    let list = async |state, after| -> Vec<Uuid> {
        saga::list(&agency.db.pool, state, after, 2)
            .await
            .unwrap()
            .iter()
            .map(|saga: &Report| saga.id)
            .collect()
    };
    assert_eq!(list(None, None).await, [running, undone]);
    assert_eq!(list(None, Some(undone)).await, [completed]);
    assert_eq!(list(Some(State::Running), None).await, [running]);
    assert_eq!(list(Some(State::Undone), None).await, [undone]);
    assert!(list(Some(State::Stuck), None).await.is_empty());
}

#[tokio::test]
async fn a_retry_ends_the_pause_of_an_unfinished_saga_and_leaves_an_ended_one_alone() {
    let agency = Agency::open().await;
    let pool = &agency.db.pool;
    let replica = agency.replica(PATIENT);
    let trip = agency.start(&[("book", Fault::Refuse), ("refund", Fault::Unreachable(ALWAYS))]).await;
    agency.world.wait_for_call(trip, "refund").await;
    replica.stop().await;
    sqlx::query("update sagas set due_at = now() + interval '1 hour'").execute(pool).await.unwrap();
    agency.world.heal();

    let _replica = agency.replica(PATIENT);
    assert!(saga::retry(pool, trip).await.unwrap());
    assert_eq!(agency.outcome(trip).await, "book_refused");
    assert!(!saga::retry(pool, trip).await.unwrap());
    assert!(!saga::retry(pool, Uuid::now_v7()).await.unwrap());
}
