//! Sagas that are unfinished when the code changes.

use std::sync::Arc;

use saga::{Saga, State, StepResult};
use uuid::Uuid;

use crate::trips::{Agency, PATIENT, Trip, book, cancel, conclude, free, hold, pay, refund, trips};
use crate::world::{ALWAYS, Fault, World};

async fn check_visa(world: &World, trip: &Trip) -> StepResult {
    world.run(trip.id, "visa").await
}

async fn insure(world: &World, trip: &Trip) -> StepResult {
    world.run(trip.id, "insure").await
}

/// A trip that the old release left at the step `pay`.
async fn left_at_pay(agency: &Agency) -> Uuid {
    let old = agency.replica(PATIENT);
    let trip = agency.start(&[("pay", Fault::LoseReply(ALWAYS))]).await;
    agency.world.wait_for_call(trip, "pay").await;
    old.stop().await;
    agency.world.heal();
    trip
}

#[tokio::test]
async fn a_saga_goes_on_from_its_step_when_a_release_adds_others() {
    let mut agency = Agency::open().await;
    let trip = left_at_pay(&agency).await;

    let new =
        Saga::new("trip").step("visa", check_visa).local_step("hold", hold).local_undo(free).step("pay", pay);
    agency.saga =
        Arc::new(new.undo(refund).step("insure", insure).step("book", book).undo(cancel).finish(conclude));
    let _new = agency.replica(PATIENT);

    assert_eq!(agency.outcome(trip).await, "completed");
    assert_eq!(agency.world.calls(trip), ["hold", "pay", "insure", "book", "conclude"]);
}

#[tokio::test]
async fn a_saga_whose_step_is_gone_is_stuck_until_a_release_knows_it_again() {
    let mut agency = Agency::open().await;
    let trip = left_at_pay(&agency).await;

    agency.saga = Arc::new(Saga::new("trip").local_step("hold", hold).step("book", book).finish(conclude));
    let broken = agency.replica(PATIENT);
    let report = agency.wait_for(trip, State::Stuck).await;
    assert_eq!(report.error.as_deref(), Some("this release has no step called `pay`"));
    broken.stop().await;

    agency.saga = Arc::new(trips());
    let _mended = agency.replica(PATIENT);
    assert_eq!(agency.outcome(trip).await, "completed");
}

#[test]
#[should_panic(expected = "two steps called `pay`")]
fn two_steps_cannot_share_a_name() {
    trips().step("pay", pay);
}
