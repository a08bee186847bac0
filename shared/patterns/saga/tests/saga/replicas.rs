//! Replicas that stop, die, freeze and lose their database.

use std::sync::{Arc, Barrier, LazyLock};
use std::thread;
use std::time::Duration;

use saga::{Orchestrator, Saga, Settings, State, StepResult, TIMED_OUT, Tx};
use sqlx::PgPool;
use testkit::{Link, eventually};
use tokio_util::sync::CancellationToken;

use crate::trips::{
    Agency, HASTY, PATIENT, Replica, Trip, Trips, book, cancel, conclude, free, hold, pay, refund,
};
use crate::world::{ALWAYS, Fault, PRICE, World};

#[tokio::test]
async fn a_replica_killed_before_or_after_any_action_is_taken_over() {
    let points = ["hold", "pay", "book", "conclude", "refund", "free"];
    let agency = Agency::open().await;
    for fault in [Fault::HangBefore, Fault::HangAfter] {
        let replica = agency.replica(PATIENT);
        let mut trips = Vec::new();
        for action in points {
            let undoing = ["refund", "free"].contains(&action);
            let faults = [(action, fault), ("book", Fault::Refuse)];
            let trip = agency.start(&faults[..1 + usize::from(undoing)]).await;
            agency.world.wait_for_call(trip, action).await;
            trips.push((trip, if undoing { "book_refused" } else { "completed" }));
        }
        replica.kill().await;
        agency.world.heal();

        let replica = agency.replica(PATIENT);
        for (trip, outcome) in trips {
            assert_eq!(agency.outcome(trip).await, outcome);
        }
        replica.stop().await;
    }
    assert_eq!(agency.world.records().taken, 8 * PRICE);
}

#[tokio::test]
async fn a_restart_resumes_one_saga_undoes_a_late_one_and_reports_an_unreadable_one() {
    let agency = Agency::open().await;
    let replica = agency.replica(PATIENT);
    let mut trips = Vec::new();
    for _ in 0..3 {
        let trip = agency.start(&[("pay", Fault::HangAfter)]).await;
        agency.world.wait_for_call(trip, "pay").await;
        trips.push(trip);
    }
    let [in_a_call, late, unreadable] = trips[..] else { unreachable!() };
    replica.kill().await;
    agency.world.heal();
    for (damage, trip) in [
        (
            "update sagas set version = version + 1, deadline = now() - interval '1 second' where id = $1",
            late,
        ),
        ("update sagas set data = '[[]]', cause = '7' where id = $1", unreadable),
    ] {
        sqlx::query(damage).bind(trip).execute(&agency.db.pool).await.unwrap();
    }

    let _replica = agency.replica(PATIENT);
    assert_eq!(agency.outcome(in_a_call).await, "completed");
    assert_eq!(agency.outcome(late).await, TIMED_OUT);
    let report = agency.wait_for(unreadable, State::Stuck).await;
    assert!(report.error.unwrap().starts_with("this release cannot read the saga's data"));
}

#[tokio::test]
async fn a_replica_that_stops_hands_its_sagas_back_at_once() {
    let agency = Agency::open().await;
    let stop = CancellationToken::new();
    // The lease outlasts the test, so only a saga that was handed back can end.
    let settings = Settings { try_timeout: PATIENT.step_deadline, ..PATIENT };
    let stopping = Saga::new("trip").local_step("hold", hold_and_stop).step("pay", pay);
    let trip = agency.start(&[]).await;

    let app = (agency.world.clone(), stop.clone());
    Orchestrator::new(Arc::new(stopping), &agency.db.pool, app, settings).run(stop).await;
    assert_eq!(agency.world.calls(trip), ["hold"]);

    let _replica = agency.replica(PATIENT);
    assert_eq!(agency.outcome(trip).await, "completed");

    async fn hold_and_stop(
        tx: &mut Tx,
        (world, stop): &(World, CancellationToken),
        trip: &Trip,
    ) -> StepResult {
        stop.cancel();
        hold(tx, world, trip).await
    }
    async fn pay((world, _): &(World, CancellationToken), trip: &Trip) -> StepResult {
        world.run(trip.id, "pay").await
    }
}

/// Runs a replica on one thread of its own, so that a step which blocks the thread freezes all of it.
fn on_its_own_thread(agency: &Agency, saga: Trips, stop: &CancellationToken) -> thread::JoinHandle<()> {
    let (url, world, stop) = (agency.db.url.clone(), agency.world.clone(), stop.clone());
    thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let pool = PgPool::connect(&url).await.unwrap();
            Orchestrator::new(Arc::new(saga), &pool, world, HASTY).run(stop).await;
        });
    })
}

#[tokio::test]
async fn a_replica_that_thaws_after_another_has_ended_its_saga_changes_nothing() {
    static FROZEN: LazyLock<Barrier> = LazyLock::new(|| Barrier::new(2));
    /// The booking goes through, and the replica freezes with the good news in its hands.
    async fn book_and_freeze(world: &World, trip: &Trip) -> StepResult {
        book(world, trip).await?;
        world.inject(trip.id, "book", Fault::Unreachable(ALWAYS));
        FROZEN.wait();
        Ok(())
    }
    let agency = Agency::open().await;
    let stop = CancellationToken::new();
    let saga = Saga::new("trip").local_step("hold", hold).local_undo(free).step("pay", pay).undo(refund);
    let trip = agency.start(&[]).await;
    let frozen =
        on_its_own_thread(&agency, saga.step("book", book_and_freeze).undo(cancel).finish(conclude), &stop);
    agency.world.wait_for_call(trip, "book").await;

    let _other = agency.replica(HASTY);
    assert_eq!(agency.outcome(trip).await, TIMED_OUT);
    let history = agency.history(trip).await;

    stop.cancel();
    FROZEN.wait();
    frozen.join().unwrap();
    assert_eq!(agency.report(trip).await.state, State::Undone);
    assert_eq!(agency.history(trip).await, history);
    assert_eq!(agency.outcome(trip).await, TIMED_OUT);
}

#[tokio::test]
async fn a_replica_that_freezes_in_a_transaction_loses_its_locks() {
    static FROZEN: LazyLock<Barrier> = LazyLock::new(|| Barrier::new(2));
    async fn hold_and_freeze(tx: &mut Tx, world: &World, trip: &Trip) -> StepResult {
        hold(tx, world, trip).await?;
        FROZEN.wait();
        Ok(())
    }
    let agency = Agency::open().await;
    let stop = CancellationToken::new();
    let trip = agency.start(&[]).await;
    let frozen = on_its_own_thread(
        &agency,
        Saga::new("trip").local_step("hold", hold_and_freeze).step("pay", pay),
        &stop,
    );
    agency.world.wait_for_call(trip, "hold").await;

    let _other = agency.replica(PATIENT);
    let outcome = agency.outcome(trip).await;

    stop.cancel();
    FROZEN.wait();
    frozen.join().unwrap();
    assert_eq!(agency.outcome(trip).await, outcome);
}

#[tokio::test]
async fn any_mix_of_faults_kills_and_cut_connections_ends_whole_or_undone() {
    let agency = Agency::open().await;
    let link = Link::to(agency.db.address()).await;
    let pool = PgPool::connect(&agency.db.through(&link)).await.unwrap();
    let replica = || Replica::run(Orchestrator::new(agency.saga.clone(), &pool, agency.world.clone(), HASTY));
    let _steady = agency.replica(HASTY);
    let mut random = fastrand::Rng::with_seed(7);

    let mut trips = Vec::new();
    for round in 0..10 {
        let doomed = replica();
        for _ in 0..15 {
            let mut faults = Vec::new();
            for action in ["hold", "pay", "book", "free", "refund", "cancel", "conclude"] {
                let is_step = faults.len() < 3;
                let times = if is_step && random.u8(..10) == 0 { ALWAYS } else { random.u32(..3) };
                let choices = [
                    Fault::Unreachable(times),
                    Fault::LoseReply(times),
                    Fault::Unreachable(0),
                    Fault::Refuse,
                ];
                faults.push((action, choices[random.usize(..choices.len())]));
            }
            trips.push(agency.start(&faults).await);
        }
        tokio::time::sleep(Duration::from_millis(random.u64(..100))).await;
        if round % 2 == 0 {
            link.cut();
            tokio::time::sleep(Duration::from_millis(100)).await;
            link.heal();
        }
        doomed.kill().await;
    }

    eventually(|| async { saga::counts(&agency.db.pool).await.unwrap() }, |counts| counts.unfinished == 0)
        .await;
    let mut completed = 0;
    for trip in trips {
        completed += i64::from(agency.outcome(trip).await == "completed");
    }
    assert!((1..150).contains(&completed));
    assert_eq!(agency.world.records().taken, completed * PRICE);
}
