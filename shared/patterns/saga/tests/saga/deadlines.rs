//! Steps that never answer, and undos that never succeed.

use std::sync::Arc;

use saga::{Counts, Outcome, Saga, State, StepError, StepResult, TIMED_OUT, Tx};

use crate::trips::{Agency, HASTY, Trip, book, cancel, conclude, free, hold, pay, refund};
use crate::world::{ALWAYS, Fault, PRICE, World};

#[tokio::test]
async fn a_step_whose_replies_are_lost_is_undone_too() {
    let agency = Agency::open().await;
    let _replica = agency.replica(HASTY);
    let trip = agency.start(&[("pay", Fault::LoseReply(ALWAYS))]).await;

    assert_eq!(agency.outcome(trip).await, TIMED_OUT);
    assert_eq!(agency.world.records().taken, 0);
    assert_eq!(
        agency.history(trip).await,
        ["Run hold Done", "Run pay TimedOut", "Undo pay Done", "Undo hold Done"]
    );
}

#[tokio::test]
async fn every_way_for_every_step_to_time_out_leaves_nothing_in_effect() {
    let agency = Agency::open().await;
    let _replica = agency.replica(HASTY);
    let mut trips = Vec::new();
    for step in ["hold", "pay", "book"] {
        for fault in [Fault::Unreachable(ALWAYS), Fault::LoseReply(ALWAYS), Fault::HangAfter, Fault::Panic] {
            trips.push(agency.start(&[(step, fault)]).await);
        }
    }
    for trip in trips {
        assert_eq!(agency.outcome(trip).await, TIMED_OUT);
    }
    assert_eq!(agency.world.records().taken, 0);
}

#[tokio::test]
async fn a_call_that_is_held_past_its_deadline_finds_its_undo_there_first() {
    let agency = Agency::open().await;
    let _replica = agency.replica(HASTY);
    let trip = agency.start(&[("pay", Fault::HangBefore)]).await;
    assert_eq!(agency.outcome(trip).await, TIMED_OUT);

    agency.world.heal();
    assert!(agency.world.run(trip, "pay").await.is_err());
    assert_eq!(agency.world.records().taken, 0);
}

#[tokio::test]
async fn from_a_call_with_no_undo_onwards_no_step_is_given_up() {
    let held = || Saga::new("trip").local_step("hold", hold).local_undo(free);
    let no_undo_for_book = held().step("pay", pay).undo(refund).step("book", book);
    let no_undo_for_pay = held().step("pay", pay).step("book", book).undo(cancel);

    let lose_the_replies_to_book = async |saga: Saga<World, Trip>| {
        let agency = Agency { saga: Arc::new(saga.finish(conclude)), ..Agency::open().await };
        let _replica = agency.replica(HASTY);
        let trip = agency.start(&[("book", Fault::LoseReply(ALWAYS))]).await;
        let late = testkit::eventually(|| agency.report(trip), |report| report.state != State::Running).await;
        assert_eq!((late.state, late.step.as_deref(), late.reason), (State::Stuck, Some("book"), None));

        agency.world.heal();
        assert_eq!(agency.outcome(trip).await, "completed");
    };
    tokio::join!(lose_the_replies_to_book(no_undo_for_book), lose_the_replies_to_book(no_undo_for_pay));
}

#[tokio::test]
async fn a_call_with_no_undo_that_is_refused_undoes_the_earlier_steps() {
    let paid = Saga::new("trip").local_step("hold", hold).local_undo(free).step("pay", pay).undo(refund);
    let agency = Agency { saga: Arc::new(paid.step("book", book).finish(conclude)), ..Agency::open().await };
    let _replica = agency.replica(HASTY);

    assert_eq!(agency.outcome(agency.start(&[("book", Fault::Refuse)]).await).await, "book_refused");
}

#[tokio::test]
async fn a_step_that_waits_past_its_deadline_does_not_time_out() {
    async fn hold_late(tx: &mut Tx, world: &World, trip: &Trip) -> StepResult {
        hold(tx, world, trip).await?;
        let is_late = sqlx::query_scalar("select now() > started_at + $2 from sagas where id = $1");
        let is_late = is_late.bind(trip.id).bind(HASTY.step_deadline * 4 / 3).fetch_one(&mut **tx).await?;
        if is_late { Ok(()) } else { Err(StepError::NotYet) }
    }
    let saga = Saga::new("trip").local_step("hold", hold_late).step("pay", pay).step("book", book);
    let agency = Agency { saga: Arc::new(saga.finish(conclude)), ..Agency::open().await };
    let _replica = agency.replica(HASTY);
    let trip = agency.start(&[]).await;

    assert_eq!(agency.outcome(trip).await, "completed");
}

#[tokio::test]
async fn an_undo_that_keeps_failing_is_stuck_until_it_succeeds() {
    let agency = Agency::open().await;
    let replica = agency.replica(HASTY);
    let trip = agency.start(&[("book", Fault::Refuse), ("refund", Fault::Unreachable(ALWAYS))]).await;
    let before = agency.wait_for(trip, State::Stuck).await;

    replica.kill().await;
    let _replica = agency.replica(HASTY);
    assert_eq!(agency.outcome(agency.start(&[]).await).await, "completed");
    let after = testkit::eventually(|| agency.report(trip), |report| report.failures > before.failures).await;
    assert_eq!(after.state, State::Stuck);
    assert_eq!(after.step.as_deref(), Some("pay"));
    assert_eq!(after.error.as_deref(), Some("refund is unreachable"));
    assert_eq!(saga::counts(&agency.db.pool).await.unwrap(), Counts { unfinished: 1, stuck: 1 });

    agency.world.heal();
    assert_eq!(agency.outcome(trip).await, "book_refused");
    assert_eq!(agency.world.records().taken, PRICE);
    assert_eq!(saga::counts(&agency.db.pool).await.unwrap(), Counts::default());
}

#[tokio::test]
async fn an_outcome_that_cannot_be_committed_is_stuck_and_undoes_nothing() {
    let agency = Agency::open().await;
    let _replica = agency.replica(HASTY);
    let trip = agency.start(&[("conclude", Fault::LoseReply(ALWAYS))]).await;
    agency.wait_for(trip, State::Stuck).await;

    agency.world.heal();
    assert_eq!(agency.outcome(trip).await, "completed");
}

#[tokio::test]
async fn an_outcome_that_swallows_a_failed_statement_is_stuck_and_says_why() {
    async fn careless(tx: &mut Tx, _: &World, _: &Trip, _: Outcome) -> anyhow::Result<()> {
        drop(sqlx::query("select 1 / 0").execute(&mut **tx).await);
        Ok(())
    }
    let mut agency = Agency::open().await;
    agency.saga = Arc::new(Saga::new("trip").finish(careless));
    let _replica = agency.replica(HASTY);
    let trip = agency.start(&[]).await;

    let says_why = |error: &str| error.starts_with("it went on after a statement had failed");
    testkit::eventually(
        || agency.report(trip),
        |report| report.state == State::Stuck && report.error.as_deref().is_some_and(says_why),
    )
    .await;
}
