//! One relay leads, and another takes over however the first one ends.

use metrics_exporter_prometheus::PrometheusBuilder;
use testkit::{Link, eventually};

use crate::rig::{Reading, Rig, Running};

with_both_relays! {
    a_killed_leader_and_a_lost_lock_lose_nothing,
    a_frozen_leader_loses_the_lock,
    a_stopped_relay_sends_nothing_until_it_is_run_again,
    the_gauge_of_an_idle_relay_keeps_moving_whether_it_leads_or_not,
}

async fn a_killed_leader_and_a_lost_lock_lose_nothing(reading: Reading) {
    let rig = Rig::new().await;
    let first = rig.start(reading).await;
    let relay = rig.relay(reading).await;
    let _others = [Running::relay(&relay), Running::relay(&relay)];
    let writers = rig.write_steadily();
    rig.relayed_more(50).await;

    let killed = rig.leader_after(0).await;
    first.kill().await;
    let second = rig.leader_after(killed).await;
    rig.relayed_more(50).await;

    sqlx::query("select pg_terminate_backend($1)").bind(second).execute(&rig.db.pool).await.unwrap();
    rig.leader_after(second).await;
    rig.relayed_more(50).await;
    writers.stop().await;
    rig.assert_all_arrived().await;

    // Two relays hold a connection each, and only the leader holds a second to read with.
    let connections = "select pid from pg_stat_activity
                       where datname = current_database() and application_name = 'outbox relay'";
    eventually(|| rig.ask::<(i32,)>(connections), |pids| pids.len() == 3).await;
}

async fn a_frozen_leader_loses_the_lock(reading: Reading) {
    let rig = Rig::new().await;
    let link = Link::to(rig.db.address()).await;
    let _first = Running::relay(&rig.relay_at(reading, &rig.db.through(&link)).await);
    rig.ready(reading).await;
    let _second = Running::relay(&rig.relay(reading).await);
    let writers = rig.write_steadily();
    rig.relayed_more(50).await;

    let frozen = rig.leader_after(0).await;
    link.freeze();
    rig.leader_after(frozen).await;
    rig.relayed_more(50).await;
    // It wakes up believing that it still leads.
    link.heal();
    rig.relayed_more(50).await;
    writers.stop().await;

    rig.assert_all_arrived().await;
}

async fn a_stopped_relay_sends_nothing_until_it_is_run_again(reading: Reading) {
    let rig = Rig::new().await;
    let relay = rig.relay(reading).await;
    let running = Running::relay(&relay);
    rig.ready(reading).await;
    running.stop().await;

    rig.count("a", 3).await;
    assert!(rig.records().await.is_empty());
    assert_eq!(rig.depth().await, 3);

    let _running = Running::relay(&relay);
    rig.assert_all_arrived().await;
}

async fn the_gauge_of_an_idle_relay_keeps_moving_whether_it_leads_or_not(reading: Reading) {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recorder = metrics::set_default_local_recorder(&recorder);
    let gauge = || async {
        let name = r#"worker_last_success_timestamp_seconds{worker="outbox-relay"} "#;
        let page = recorder.handle().render();
        page.lines().find_map(|line| line.strip_prefix(name)).map_or(0.0, |time| time.parse::<f64>().unwrap())
    };
    let keeps_moving = async || {
        let first = eventually(gauge, |time| *time > 0.0).await;
        eventually(gauge, |time| *time > first + 1.0).await;
    };
    let rig = Rig::new().await;
    let leader = rig.start(reading).await;
    keeps_moving().await;
    leader.stop().await;

    // The test takes the leader's lock itself, so the next relay has to wait.
    let mut tx = rig.db.pool.begin().await.unwrap();
    sqlx::query("select pg_advisory_xact_lock(x'6f7574626f78'::int8)").execute(&mut *tx).await.unwrap();
    let _waiting = Running::relay(&rig.relay(reading).await);
    keeps_moving().await;
}
