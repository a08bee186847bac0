//! Completing, refusing and retrying.

use std::time::Duration;

use events::Cause;
use saga::{Orchestrator, Settings, State};
use tokio::time::Instant;
use uuid::Uuid;

use crate::trips::{Agency, PATIENT, Replica, Trip};
use crate::world::{Fault, PRICE, World};

#[tokio::test]
async fn the_steps_run_in_order_and_the_outcome_commits_once() {
    let agency = Agency::open().await;
    let _replica = agency.replica(PATIENT);
    let trip = agency.start(&[]).await;

    assert_eq!(agency.outcome(trip).await, "completed");
    assert_eq!(agency.world.calls(trip), ["hold", "pay", "book", "conclude"]);
    assert_eq!(agency.history(trip).await, ["Run hold Done", "Run pay Done", "Run book Done"]);
}

#[tokio::test]
async fn a_refusal_undoes_the_earlier_steps_in_reverse() {
    let agency = Agency::open().await;
    let _replica = agency.replica(PATIENT);
    for (step, history) in [
        ("hold", &["Run hold Refused"][..]),
        ("pay", &["Run hold Done", "Run pay Refused", "Undo hold Done"]),
        ("book", &["Run hold Done", "Run pay Done", "Run book Refused", "Undo pay Done", "Undo hold Done"]),
    ] {
        let trip = agency.start(&[(step, Fault::Refuse)]).await;
        assert_eq!(agency.outcome(trip).await, format!("{step}_refused"));
        assert_eq!(agency.history(trip).await, history);
    }
    assert_eq!(agency.world.records().taken, 0);
}

#[tokio::test]
async fn whatever_fails_is_tried_again_and_takes_effect_once() {
    let agency = Agency::open().await;
    let _replica = agency.replica(PATIENT);
    for fault in [Fault::Unreachable(2), Fault::LoseReply(2)] {
        let forward = agency.start(&["hold", "pay", "book", "conclude"].map(|action| (action, fault))).await;
        let back = agency.start(&[("book", Fault::Refuse), ("refund", fault), ("free", fault)]).await;

        assert_eq!(agency.outcome(forward).await, "completed");
        assert_eq!(agency.outcome(back).await, "book_refused");
        let history = agency.report(forward).await.history;
        assert!(history.iter().all(|entry| entry.failures >= 2 && entry.error.is_some()), "{history:?}");
    }
    assert_eq!(agency.world.records().taken, 2 * PRICE);
}

#[tokio::test]
async fn a_saga_whose_transaction_rolls_back_never_runs() {
    let agency = Agency::open().await;
    let _replica = agency.replica(PATIENT);
    let id = Uuid::now_v7();
    let mut tx = agency.db.pool.begin().await.unwrap();
    agency.saga.start(&mut tx, id, &Trip { id }).await.unwrap();

    agency.outcome(agency.start(&[]).await).await;
    tx.rollback().await.unwrap();
    agency.outcome(agency.start(&[]).await).await;

    assert!(agency.world.calls(id).is_empty());
    assert!(saga::find(&agency.db.pool, &[id]).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_saga_starts_without_waiting_for_a_poll() {
    let agency = Agency::open().await;
    let _replica = agency.replica(PATIENT);
    // One after another, each would wait most of a second for the poll. A slow machine delays only some.
    let mut waits = Vec::new();
    for _ in 0..10 {
        let trip = agency.start(&[]).await;
        let started = Instant::now();
        agency.world.wait_for_call(trip, "hold").await;
        waits.push(started.elapsed());
    }
    assert!(waits.iter().filter(|wait| **wait < Duration::from_millis(500)).count() >= 3, "{waits:?}");
}

#[tokio::test]
async fn sagas_run_side_by_side_up_to_the_limit() {
    let agency = Agency::open().await;
    let _replica = agency.replica(Settings { max_running: 5, try_timeout: PATIENT.step_deadline, ..PATIENT });
    for _ in 0..4 {
        agency.world.wait_for_call(agency.start(&[("pay", Fault::HangBefore)]).await, "pay").await;
    }
    for _ in 0..10 {
        agency.start(&[]).await;
    }
    agency.world.wait_for_call(agency.start(&[("pay", Fault::HangBefore)]).await, "pay").await;
    assert_eq!(agency.world.records().taken, 10 * PRICE);

    // The second replica calls a world of its own, which shows that the full one left the saga alone.
    let queued = agency.start(&[]).await;
    let _second =
        Replica::run(Orchestrator::new(agency.saga.clone(), &agency.db.pool, World::default(), PATIENT));
    agency.wait_for(queued, State::Completed).await;
    assert!(agency.world.calls(queued).is_empty());
}

#[tokio::test]
async fn a_full_replica_takes_the_next_saga_as_soon_as_one_ends() {
    let agency = Agency::open().await;
    let mut trips = Vec::new();
    for _ in 0..10 {
        trips.push(agency.start(&[]).await);
    }
    let _replica = agency.replica(Settings { max_running: 1, ..PATIENT });
    // Left to the poll, each would start a second after the one before it. A slow machine delays only some.
    let mut waits = Vec::new();
    for trip in trips {
        let started = Instant::now();
        agency.world.wait_for_call(trip, "hold").await;
        waits.push(started.elapsed());
    }
    assert!(waits.iter().filter(|wait| **wait < Duration::from_millis(500)).count() >= 4, "{waits:?}");
}

#[tokio::test]
async fn the_exposed_migrations_are_those_that_migrate_applies() {
    let db = testkit::Database::new().await;
    saga::migrations().run(&db.pool).await.unwrap();
    assert_eq!(saga::counts(&db.pool).await.unwrap().unfinished, 0);
    saga::migrate(&db.pool).await.unwrap();
}

#[tokio::test]
async fn a_saga_runs_under_the_request_that_started_it() {
    let agency = Agency::open().await;
    let request = Cause { correlation_id: Some("request-7".to_owned()), ..Cause::default() };
    let trip = request.scope("request", agency.start(&[("pay", Fault::Unreachable(1))])).await;
    let _replica = agency.replica(PATIENT);
    agency.outcome(trip).await;

    let request: String =
        sqlx::query_scalar("select request from outcomes").fetch_one(&agency.db.pool).await.unwrap();
    assert_eq!(request, "request-7");
}
