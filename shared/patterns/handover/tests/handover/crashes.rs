//! The two-phase commit with a crash at each of its steps.

use std::collections::BTreeSet;
use std::pin::Pin;

use handover::{Role, Slice};
use testkit::{Postgres, eventually};

use crate::tap::{Held, When};
use crate::traffic::{Traffic, may_write};
use crate::world::{OLD, SLICE, World, run};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Party {
    Coordinator,
    Giver,
    Taker,
}

const STEPS: [(Party, &str, When); 9] = [
    (Party::Giver, "prepare", When::Before),
    (Party::Giver, "prepare", When::After),
    (Party::Giver, "drained", When::After),
    (Party::Taker, "prepare", When::Before),
    (Party::Taker, "prepare", When::After),
    (Party::Giver, "finish", When::Before),
    (Party::Giver, "finish", When::After),
    (Party::Taker, "finish", When::Before),
    (Party::Taker, "finish", When::After),
];

#[tokio::test]
async fn the_coordinator_can_die_at_any_step() {
    crash_at_every_step(Party::Coordinator).await;
}

#[tokio::test]
async fn the_old_owner_can_die_at_any_step() {
    crash_at_every_step(Party::Giver).await;
}

#[tokio::test]
async fn the_new_owner_can_die_at_any_step() {
    crash_at_every_step(Party::Taker).await;
}

/// The traffic checks that there are never two owners, and recovery that it ends with one.
async fn crash_at_every_step(victim: Party) {
    let world = World::new().await;
    let traffic = Traffic::start(&world, 2);
    let mut has_moved = BTreeSet::new();
    for (party, action, when) in STEPS {
        let (giver, taker) = world.roles().await;
        let side = |party| if party == Party::Giver { giver } else { taker };
        let step = side(party).tap.hold(action, when);
        let attempt = run_until(&world, &step).await;

        if victim == Party::Coordinator {
            drop(attempt);
            // The call that it had sent still arrives, after its death.
            step.release().await;
        } else {
            side(victim).tap.set_dead(true);
            step.release().await;
            let _moved_or_not = attempt.await;
            side(victim).tap.set_dead(false);
        }
        world.recover().await;
        has_moved.insert(taker.status().await.role == Role::Owner);
    }
    assert_eq!(has_moved, [false, true].into(), "crashes fell on both sides of the decision");
    traffic.finish(&world).await;
}

#[tokio::test]
async fn a_prepared_hand_over_outlives_a_crash_of_postgres() {
    let server = Postgres::private(&[]).await;
    let world =
        World::on([server.database().await, server.database().await, server.database().await], 3).await;
    world.backfill().await;

    for (action, when, ends_with_new) in [("prepare", When::After, false), ("finish", When::Before, true)] {
        let step = if ends_with_new { &world.old } else { &world.new }.tap.hold(action, when);
        drop(run_until(&world, &step).await);
        server.kill().await;
        server.start().await;

        // A side must be able to start while it is in doubt, and must still take no writes.
        Slice::open(&world.old.db, &OLD, world.new.peer.clone()).await.unwrap();
        let (decided, in_doubt) =
            (world.roles().await.0.peer.name(), world.old.status().await.role == Role::InDoubt);
        assert!(!(in_doubt && may_write(&world.old.db).await));
        world.recover().await;
        assert_eq!(world.roles().await.0.peer.name(), decided);
        assert!(ends_with_new || decided == "old");
    }
    let prepared = sqlx::query_scalar::<_, i64>("select count(*) from pg_prepared_xacts");
    assert_eq!(prepared.fetch_one(&world.log.pool).await.unwrap(), 0);
    assert_eq!(world.alike().await.len(), 3);
}

#[tokio::test]
async fn a_coordinator_obeys_an_abort_that_was_logged_before_its_commit() {
    let world = World::new().await;
    let step = world.new.tap.hold("prepare", When::After);
    let attempt = run_until(&world, &step).await;
    let abort = "insert into handover_decisions
                 select split_part(gid, '/', 3)::uuid, 'notes', false from pg_prepared_xacts where database = $1";
    let database: String =
        sqlx::query_scalar("select current_database()::text").fetch_one(&world.new.db).await.unwrap();
    sqlx::query(abort).bind(database).execute(&world.log.pool).await.unwrap();
    step.release().await;

    assert!(attempt.await.is_err());
    world.recover().await;
    assert_eq!(world.old.status().await.role, Role::Owner);
}

#[tokio::test]
async fn a_frozen_coordinator_loses_its_turn_and_changes_nothing_when_it_wakes() {
    let world = World::new().await;
    let step = world.new.tap.hold("prepare", When::After);
    // A future that nobody polls is as good as frozen.
    let attempt = run_until(&world, &step).await;
    step.release().await;

    world.recover().await;
    world.old.add("written while it slept").await;
    assert!(attempt.await.is_err());
    world.recover().await;
    assert_eq!(world.old.status().await.role, Role::Owner);
}

#[tokio::test]
async fn writers_give_up_with_a_503_while_the_decision_cannot_be_learned() {
    let world = World::new().await;
    let step = world.old.tap.hold("drained", When::Before);
    drop(run_until(&world, &step).await);
    run(&world.log.pool, "alter table handover_decisions rename to out_of_reach").await;
    let recover = || handover::recover(&world.log.pool, SLICE, [&world.old.peer, &world.new.peer]);
    eventually(recover, Result::is_err).await.unwrap_err();
    assert_eq!(world.old.slice.begin().await.unwrap_err().status(), 503);

    run(&world.log.pool, "alter table out_of_reach rename to handover_decisions").await;
    world.recover().await;
    world.old.add("writes go on").await;
}

type Attempt<'a> = Pin<Box<dyn Future<Output = handover::Result<std::time::Duration>> + 'a>>;

/// Runs a hand-over as far as `step`. On a busy machine, an attempt may run out of time before it gets there.
async fn run_until<'a>(world: &'a World, step: &Held) -> Attempt<'a> {
    for _ in 0..10 {
        let mut attempt: Attempt = Box::pin(world.try_hand_over());
        tokio::select! {
            biased;
            () = step.reached() => return attempt,
            outcome = &mut attempt => assert!(outcome.is_err(), "the step was passed over"),
        }
        world.recover().await;
    }
    panic!("no attempt reached the step");
}
