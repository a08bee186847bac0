//! The control: take the undo of a timed-out step away, and the same checks find lost money.

use std::sync::Arc;

use saga::{Saga, State, StepError, StepResult};

use crate::trips::{Agency, PATIENT, Trip, book, cancel, conclude, free, hold, pay, refund};
use crate::world::{ALWAYS, Fault, PRICE, World};

/// The common mistake: no answer is taken to mean that nothing happened.
async fn pay_naively(world: &World, trip: &Trip) -> StepResult {
    pay(world, trip).await.map_err(|_| StepError::Refused("no_answer".to_owned()))
}

#[tokio::test]
async fn a_saga_that_does_not_undo_a_timed_out_step_loses_money() {
    let naive =
        Saga::new("trip").local_step("hold", hold).local_undo(free).step("pay", pay_naively).undo(refund);
    let saga = Arc::new(naive.step("book", book).undo(cancel).finish(conclude));
    let agency = Agency { saga, ..Agency::open().await };
    let _replica = agency.replica(PATIENT);

    let trip = agency.start(&[("pay", Fault::LoseReply(ALWAYS))]).await;
    agency.wait_for(trip, State::Undone).await;

    assert!(!agency.world.in_effect(trip, "book"));
    assert_eq!(agency.world.records().taken, PRICE, "the traveller has paid for nothing");
}
