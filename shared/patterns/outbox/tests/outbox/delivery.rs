//! Every committed event arrives, in its key's order, whatever the other transactions do.

use testkit::eventually;

use crate::rig::{Reading, Rig, Running};

with_both_relays! {
    an_event_that_commits_late_arrives_and_one_rolled_back_does_not,
    racing_writers_keep_each_key_in_order,
    an_old_transaction_does_not_make_the_relay_reread_deleted_rows,
}

async fn an_event_that_commits_late_arrives_and_one_rolled_back_does_not(reading: Reading) {
    let rig = Rig::new().await;
    let _relay = rig.start(reading).await;
    let late = rig.begin("late", 1).await;
    rig.begin("rolled back", 1).await.rollback().await.unwrap();
    rig.count("prompt", 1).await;
    rig.assert_all_arrived().await;

    // Long enough for the relay to ask, more than once, whether the gap can still fill.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    late.commit().await.unwrap();
    rig.count("late", 1).await;

    rig.assert_all_arrived().await;
}

async fn racing_writers_keep_each_key_in_order(reading: Reading) {
    let rig = Rig::new().await;
    let _relay = rig.start(reading).await;
    let writers = rig.write_steadily();
    rig.relayed_more(600).await;
    writers.stop().await;

    rig.assert_all_arrived().await;
}

async fn an_old_transaction_does_not_make_the_relay_reread_deleted_rows(reading: Reading) {
    const EVENTS: i64 = 10_000;
    let rig = Rig::new().await;
    // It has even published, so it keeps a gap open. It also keeps a CDC relay from getting its slot.
    let old = rig.begin("old", 1).await;
    // These come first, or polls during their insert would be counted too.
    rig.count("busy", EVENTS).await;
    let _relay = Running::relay(&rig.relay(reading).await);
    rig.drained().await;

    let statistics = || async {
        let sql = "select idx_scan, idx_tup_read from pg_stat_user_indexes where relname = 'outbox'";
        rig.ask::<(i64, i64)>(sql).await[0]
    };
    // Each row is read once to be sent and once to be deleted.
    let (scans, _) = eventually(statistics, |(_, read)| *read >= 2 * EVENTS).await;
    let (_, read) = eventually(statistics, |(now, _)| *now >= scans + 20).await;
    assert!(read < 5 * EVENTS, "{read} index entries were read for {EVENTS} events");

    old.commit().await.unwrap();
    rig.assert_all_arrived().await;
}
