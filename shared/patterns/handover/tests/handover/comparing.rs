//! Comparing the copies.

use uuid::Uuid;

use crate::tap::When;
use crate::traffic::Traffic;
use crate::world::{SLICE, World, put, run};

#[tokio::test]
async fn every_kind_of_difference_is_named_and_blocks_the_hand_over() {
    let world = World::with_old_notes(5500).await;
    world.backfill().await;
    let ids = Vec::from_iter(world.old.notes().await.into_keys());
    // On both sides of the end of a page.
    let (edited, lost, ahead, extra) = (ids[0], ids[4999], ids[5000], Uuid::max());
    put(&world.new.db, edited, "planted").await.unwrap();
    put(&world.new.db, extra, "planted").await.unwrap();
    run(&world.new.db, &format!("delete from notes where id = '{lost}'")).await;
    run(&world.new.db, &format!("update notes set version = 7 where id = '{ahead}'")).await;

    assert_eq!(
        world.try_hand_over().await.unwrap_err().to_string(),
        format!(
            "The copies differ in 4 of 5502 records: note {edited} differs in body; \
             note {lost} is missing from the new side; note {ahead} differs in version; \
             note {extra} is missing from the old side."
        )
    );
    world.old.add("the old side still takes writes").await;
}

#[tokio::test]
async fn a_second_backfill_mends_a_damaged_copy() {
    let world = World::with_old_notes(30).await;
    world.backfill().await;
    run(
        &world.new.db,
        "update notes set body = 'planted'; delete from notes where id < '80000000000000000000000000000000'",
    )
    .await;
    let comparison = world.sides().await.compare().await.unwrap();
    assert_eq!((comparison.different, comparison.examples.len()), (30, 10));

    world.new.peer.backfill(SLICE).await.unwrap();
    world.backfill().await;
    world.hand_over().await;
    assert_eq!(world.alike().await.len(), 30);
}

#[tokio::test]
async fn a_change_on_its_way_is_no_difference() {
    let world = World::new().await;
    let edited = world.old.add("first").await;
    for is_delivered_between_the_reads in [false, true] {
        let folders = world.old.tap.hold("fingerprints", When::Before);
        let interfere = async {
            folders.reached().await;
            let notes = world.old.tap.hold("fingerprints", When::Before);
            folders.release().await;
            notes.reached().await;
            world.old.write(edited, &Uuid::new_v4().to_string()).await.unwrap();
            world.old.add("fresh").await;
            if is_delivered_between_the_reads {
                world.new.peer.catch_up(SLICE).await.unwrap();
            }
            notes.release().await;
        };
        let (comparison, ()) = tokio::join!(world.sides().await.compare(), interfere);
        assert_eq!(comparison.unwrap().examples, []);
    }
}

#[tokio::test]
async fn constant_writes_neither_fake_a_difference_nor_hide_one() {
    let world = World::new().await;
    let planted = world.old.add("original").await;
    world.alike().await;
    put(&world.new.db, planted, "planted").await.unwrap();

    let (traffic, _following) = (Traffic::start(&world, 3), world.new.follow());
    for _ in 0..25 {
        let found = world.sides().await.compare().await.unwrap().examples;
        assert_eq!(Vec::from_iter(found.iter().map(|difference| difference.id)), [planted]);
    }
    world.old.write(planted, "mended by a new version").await.unwrap();
    traffic.finish(&world).await;
}
