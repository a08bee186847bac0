//! The write guard and the two-phase commit, when nothing crashes.

use handover::{Error, Role};
use sqlx::postgres::PgPoolOptions;
use testkit::{Database, eventually};
use uuid::Uuid;

use crate::tap::When;
use crate::traffic::{Traffic, may_write};
use crate::world::{World, put, run};

#[tokio::test]
async fn only_the_owner_takes_writes_and_going_back_loses_nothing() {
    let world = World::with_old_notes(500).await;
    world.backfill().await;
    let mut notes = world.old.notes().await;
    let refusal = world.new.write(Uuid::new_v4(), "too early").await.unwrap_err();
    assert_eq!(refusal.status(), 421);

    world.hand_over().await;
    assert!(matches!(world.old.write(Uuid::new_v4(), "too late").await, Err(Error::NotOwner(_))));
    let (deleted, _) = notes.pop_first().unwrap();
    let edited = *notes.keys().next().unwrap();
    world.new.delete(deleted).await;
    world.new.write(edited, "edited").await.unwrap();
    notes.extend([(edited, "edited".into()), (world.new.add("added").await, "added".into())]);

    world.hand_over().await;
    assert_eq!(world.old.status().await.role, Role::Owner);
    assert!(world.old.notes().await == notes);
}

#[tokio::test]
async fn steady_writes_survive_many_hand_overs() {
    let world = World::new().await;
    let traffic = Traffic::start(&world, 3);
    for _ in 0..8 {
        world.hand_over().await;
    }
    traffic.finish(&world).await;
}

#[tokio::test]
async fn a_write_that_is_still_open_is_waited_for_and_reaches_the_new_owner() {
    let world = World::new().await;
    let (slow, mut tx) = (Uuid::new_v4(), world.old.slice.begin().await.unwrap());
    put(&mut *tx, slow, "slow").await.unwrap();

    let commit_late = async {
        // New writers are turned away from the moment that the hand-over asks for the lock.
        eventually(|| may_write(&world.old.db), |may| !may).await;
        tx.commit().await.unwrap();
    };
    tokio::join!(world.hand_over(), commit_late);
    assert!(world.new.notes().await.contains_key(&slow));
}

#[tokio::test]
async fn a_write_that_stays_open_makes_the_hand_over_give_up() {
    let world = World::new().await;
    let _open = world.old.slice.begin().await.unwrap();
    let refusal = || async { world.try_hand_over().await.unwrap_err().to_string() };
    eventually(refusal, |reason| reason.contains("has been open")).await;
    world.old.add("other writers go on").await;
}

#[tokio::test]
async fn the_owner_does_not_let_go_before_its_outbox_is_empty() {
    let world = World::new().await;
    run(&world.old.db, "insert into unsent values ('note.added')").await;
    let refusal = world.try_hand_over().await.unwrap_err();
    assert!(refusal.to_string().contains("did not drain"), "{refusal}");
    world.recover().await;
    world.old.add("writes go on").await;

    run(&world.old.db, "delete from unsent").await;
    world.hand_over().await;
}

#[tokio::test]
async fn waiting_writers_leave_the_pool_to_the_hand_over() {
    let mut old = Database::new().await;
    old.pool = PgPoolOptions::new().max_connections(2).connect(&old.url).await.unwrap();
    let world = World::on([old, Database::new().await, Database::new().await], 0).await;
    world.backfill().await;

    let traffic = Traffic::start(&world, 6);
    world.hand_over().await;
    traffic.finish(&world).await;
}

#[tokio::test]
async fn a_second_coordinator_is_refused_while_the_first_is_at_work() {
    let world = World::new().await;
    let second = world.sides().await.verify().await.unwrap();
    let prepared = world.new.tap.hold("prepare", When::After);
    let interfere = async {
        prepared.reached().await;
        let outcome = second.hand_over(&world.log.pool, world.log.pool.begin().await.unwrap()).await;
        prepared.release().await;
        outcome
    };
    let ((), second) = tokio::join!(world.hand_over(), interfere);
    assert!(matches!(second, Err(Error::Refused(_))), "{second:?}");
    assert_eq!(world.new.status().await.role, Role::Owner);
}

#[tokio::test]
async fn the_guard_refuses_a_snapshot_that_could_be_older_than_its_lock() {
    let world = World::new().await;
    let mut tx = world.old.db.begin_with("begin isolation level repeatable read").await.unwrap();
    let error = sqlx::query("select handover_guard('notes')").execute(&mut *tx).await.unwrap_err();
    assert!(error.to_string().contains("read committed"), "{error}");
}
