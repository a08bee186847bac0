//! The backfill and the change feed.

use handover::{Definition, Slice, Table};
use testkit::eventually;
use uuid::Uuid;

use crate::tap::When;
use crate::world::{OLD, SLICE, World, put, run};

#[tokio::test]
async fn two_replicas_backfill_every_old_record_once_and_then_follow_edits_and_deletes() {
    let world = World::with_old_notes(4500).await;
    let _replicas = (world.new.follow(), world.new.follow());
    eventually(|| world.new.status(), |status| status.backfilling.is_none()).await;
    let mut notes = world.new.notes().await;
    assert_eq!(notes.len(), 4500);

    let (deleted, _) = notes.pop_first().unwrap();
    let edited = *notes.keys().next().unwrap();
    world.old.delete(deleted).await;
    world.old.write(edited, "\"Ü\" \\ 🎧").await.unwrap();
    notes.extend([(edited, "\"Ü\" \\ 🎧".into()), (world.old.add("fresh").await, "fresh".into())]);

    eventually(|| async { world.new.notes().await == notes }, |alike| *alike).await;
    eventually(|| world.old.status(), |status| status.queued == 0).await;
    assert_eq!(world.new.status().await.queued, 0, "an applied change must not echo back");
}

#[tokio::test]
async fn a_page_that_was_overtaken_by_changes_undoes_none_of_them() {
    let world = World::with_old_notes(2).await;
    let [a, b] = Vec::from_iter(world.old.notes().await.into_keys())[..] else { panic!("two notes") };
    let folders = world.old.tap.hold("page", When::After);
    let _following = world.new.follow();
    folders.reached().await;
    let notes = world.old.tap.hold("page", When::After);
    folders.release().await;
    notes.reached().await;

    world.old.write(a, "newer").await.unwrap();
    world.old.delete(b).await;
    world.new.peer.catch_up(SLICE).await.unwrap();
    notes.release().await;

    eventually(|| world.new.status(), |status| status.backfilling.is_none()).await;
    assert_eq!(world.new.notes().await, [(a, "newer".into())].into());
}

#[tokio::test]
async fn a_backfill_that_is_cut_off_is_not_done_and_resumes_where_it_stopped() {
    let world = World::with_old_notes(4000).await;
    let mut page = world.old.tap.hold("page", When::After);
    let following = world.new.follow();
    for _folders_then_half_the_notes in 0..2 {
        page.reached().await;
        std::mem::replace(&mut page, world.old.tap.hold("page", When::After)).release().await;
    }
    page.reached().await;
    world.old.tap.set_dead(true);
    let retry = world.old.tap.hold("page", When::Before);
    page.release().await;
    retry.reached().await;
    drop(following);
    world.old.tap.set_dead(false);

    let refusal = world.try_hand_over().await.unwrap_err();
    assert_eq!(refusal.to_string(), "The backfill has copied 2001 of 4001 records.");

    // A page that were copied again would mend this.
    run(&world.new.db, "update notes set body = 'copied before the cut'").await;
    world.backfill().await;
    let notes = world.new.notes().await;
    assert_eq!(notes.len(), 4000);
    assert_eq!(notes.values().filter(|body| *body == "copied before the cut").count(), 2000);
}

#[tokio::test]
async fn a_change_that_commits_late_is_not_missed() {
    let world = World::new().await;
    let (slow, mut tx) = (Uuid::new_v4(), world.old.slice.begin().await.unwrap());
    put(&mut *tx, slow, "queued first, committed last").await.unwrap();
    world.old.add("quick").await;
    assert_eq!(world.alike().await.len(), 1);

    tx.commit().await.unwrap();
    assert!(world.alike().await.contains_key(&slow));
}

#[tokio::test]
async fn a_change_stays_in_the_feed_until_the_follower_has_stored_it() {
    let world = World::new().await;
    let id = world.old.add("awkward").await;
    run(&world.new.db, "alter table notes add constraint picky check (body <> 'awkward')").await;
    let failure = world.new.peer.catch_up(SLICE).await.unwrap_err();
    assert!(failure.to_string().contains("picky"), "{failure}");
    assert_eq!(world.old.status().await.queued, 1);

    run(&world.new.db, "alter table notes drop constraint picky").await;
    assert!(world.alike().await.contains_key(&id));
    assert_eq!(world.old.status().await.queued, 0);
}

#[tokio::test]
async fn a_page_whose_parent_is_still_in_the_feed_gets_through() {
    let world = World::with_old_notes(0).await;
    let folders = world.old.tap.hold("page", When::After);
    let _following = world.new.follow();
    folders.reached().await;
    let notes = world.old.tap.hold("page", When::Before);
    folders.release().await;
    notes.reached().await;

    let folder = Uuid::new_v4();
    let add = format!(
        "insert into folders values ('{folder}'); insert into notes values ('{folder}', 1, '', true, '{folder}')"
    );
    run(&world.old.db, &add).await;
    notes.release().await;

    eventually(|| world.new.status(), |status| status.backfilling.is_none()).await;
    assert_eq!(world.alike().await.len(), 1);
}

#[tokio::test]
async fn retiring_stops_the_copying_for_good() {
    let world = World::new().await;
    world.hand_over().await;
    assert!(world.old.peer.retire(SLICE).await.is_err(), "only the owner can retire a slice");
    world.new.peer.retire(SLICE).await.unwrap();
    let _following = world.old.follow();
    eventually(|| world.old.status(), |status| status.retired).await;

    world.new.add("only here").await;
    assert_eq!(world.new.status().await.queued, 0);
    assert!(world.try_hand_over().await.unwrap_err().to_string().contains("retired"));
    assert!(world.old.peer.backfill(SLICE).await.unwrap_err().to_string().contains("retired"));
}

#[tokio::test]
async fn a_mistake_in_a_definition_stops_the_start() {
    let world = World::new().await;
    let open = async |definition| Slice::open(&world.old.db, &definition, world.new.peer.clone()).await.err();

    let tables = &[Table { kind: "note", name: "notes", to_record: "id, version, bdoy", to_row: "*" }];
    assert!(open(Definition { tables, ..OLD }).await.unwrap().to_string().contains("bdoy"));
    assert!(open(Definition { name: "it's", ..OLD }).await.unwrap().to_string().contains("letters"));
}

#[tokio::test]
async fn a_follower_gives_up_a_round_that_hangs_and_starts_another() {
    let world = World::new().await;
    let mut blocker = world.new.db.begin().await.unwrap();
    sqlx::query("lock table handover_slices").execute(&mut *blocker).await.unwrap();
    let blocked_queries = || async {
        let count =
            "select count(*) from pg_locks where not granted and relation = 'handover_slices'::regclass
                     and database = (select oid from pg_database where datname = current_database())";
        sqlx::query_scalar::<_, i64>(count).fetch_one(&world.new.db).await.unwrap()
    };
    let _following = world.new.follow();
    eventually(blocked_queries, |count| *count == 1).await;

    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(61)).await;
    tokio::time::resume();

    eventually(blocked_queries, |count| *count == 2).await;
}
