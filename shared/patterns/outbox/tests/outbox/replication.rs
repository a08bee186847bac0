//! The CDC relay's slot: getting it, moving it, losing it and leaving none behind.

use outbox::Error;
use sqlx::PgPool;
use testkit::{Database, Kafka, Link, Postgres, eventually};

use crate::rig::{Reading, Rig, Running};

#[tokio::test]
async fn events_come_from_the_log_and_not_from_the_table() {
    let rig = Rig::new().await;
    let _relay = rig.start(Reading::Log).await;
    // Only the log still knows what the row first said.
    let mut tx = rig.begin("a", 1).await;
    sqlx::query("update outbox set payload = 'changed'").execute(&mut *tx).await.unwrap();
    tx.commit().await.unwrap();

    rig.assert_all_arrived().await;
}

#[tokio::test]
async fn a_commit_that_waits_for_a_synchronous_standby_is_not_published_yet() {
    let postgres = Postgres::private(&["synchronous_standby_names=away", "synchronous_commit=local"]).await;
    let rig = Rig::on(postgres.database().await, Kafka::shared().await).await;
    let _relay = rig.start(Reading::Log).await;
    let term = rig.leader_after(0).await;
    let mut tx = rig.begin("a", 1).await;
    sqlx::query("set local synchronous_commit = on").execute(&mut *tx).await.unwrap();
    let commit = tokio::spawn(tx.commit());

    // The relay has read the row from the log, and has given up waiting for it.
    rig.leader_after(term).await;
    assert!(rig.records().await.is_empty());

    let release = "select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'";
    assert_eq!(rig.ask::<(bool,)>(release).await, [(true,)]);
    commit.await.unwrap().unwrap();
    rig.assert_all_arrived().await;
}

#[tokio::test]
async fn an_idle_outbox_keeps_no_log() {
    let rig = Rig::new().await;
    let _relay = rig.start(Reading::Log).await;
    let write = "create table other as select repeat('x', 1000) from generate_series(1, 50000)";
    sqlx::query(write).execute(&rig.db.pool).await.unwrap();
    let (written,) = rig.ask("select (pg_current_wal_lsn() - '0/0')::int8").await[0];

    eventually(|| rig.slot(), |(_, confirmed)| *confirmed >= written).await;
    assert!(outbox::backlog(&rig.db.pool).await.unwrap().slot_lag_bytes.is_some());
}

#[tokio::test]
async fn a_lost_slot_is_replaced_and_the_table_fills_the_gap() {
    let rig = Rig::new().await;
    let _relay = rig.start(Reading::Log).await;
    let writers = rig.write_steadily();
    rig.relayed_more(50).await;

    let (lost, _) = rig.slot().await;
    let drop = "select pg_terminate_backend(active_pid) from pg_replication_slots where slot_name = $1";
    sqlx::query(drop).bind(&lost).execute(&rig.db.pool).await.unwrap();
    eventually(|| rig.slot(), |(name, _)| *name != lost).await;
    rig.ready(Reading::Log).await;
    rig.relayed_more(50).await;
    writers.stop().await;

    rig.assert_all_arrived().await;
}

#[tokio::test]
async fn a_first_start_relays_rows_from_before_during_and_after_it_once() {
    let rig = Rig::new().await;
    rig.count("before", 5000).await;
    let writers = rig.write_steadily();
    let _relay = Running::relay(&rig.relay(Reading::Log).await);
    let term = rig.leader_after(0).await;
    rig.ready(Reading::Log).await;
    rig.relayed_more(100).await;
    writers.stop().await;

    rig.assert_all_arrived().await;
    let (committed,): (i64,) = rig.ask("select sum(count)::int8 from counters").await[0];
    // Only a new term may repeat events, and a stalled machine can cause one.
    let repeats = rig.records().await.len() as i64 - committed;
    assert!(repeats == 0 || rig.leader_after(0).await != term, "{repeats} events were repeated");
}

#[tokio::test]
async fn switching_relays_under_load_loses_nothing_and_leaves_no_slot() {
    let rig = Rig::new().await;
    let writers = rig.write_steadily();
    let mut old = rig.start(Reading::Table).await;
    for reading in [Reading::Log, Reading::Table, Reading::Log, Reading::Table] {
        // As in a rolling upgrade, the new replica is up before the old one goes.
        let (new, term) = (Running::relay(&rig.relay(reading).await), rig.leader_after(0).await);
        std::mem::replace(&mut old, new).stop().await;
        rig.leader_after(term).await;
        rig.ready(reading).await;
        rig.relayed_more(50).await;
    }
    writers.stop().await;

    rig.assert_all_arrived().await;
    eventually(|| rig.slots(), Vec::is_empty).await;
}

#[tokio::test]
async fn a_stalled_kafka_frees_the_slot_and_loses_nothing() {
    let (postgres, kafka) = tokio::join!(Postgres::private(&["wal_sender_timeout=5s"]), Kafka::private());
    let rig = Rig::on(postgres.database().await, kafka).await;
    let _first = rig.start(Reading::Log).await;
    let _second = Running::relay(&rig.relay(Reading::Log).await);
    let (stalled, _) = rig.slot().await;

    rig.kafka.pause().await;
    // More than the relay holds at once, so that it stops reading its stream.
    rig.count("a", 30_000).await;
    eventually(|| rig.slots(), |slots| slots.iter().all(|(name, _)| *name != stalled)).await;
    assert_eq!(rig.depth().await, 30_000);
    rig.kafka.resume().await;

    rig.assert_all_arrived().await;
}

#[tokio::test]
async fn a_stream_that_goes_silent_is_replaced() {
    let rig = Rig::new().await;
    let link = Link::to(rig.db.address()).await;
    let relay = rig.relay(Reading::Table).await.with_cdc(&rig.db.through(&link)).await.unwrap();
    let _relay = Running::relay(&relay);
    rig.ready(Reading::Log).await;

    link.drop_replies();
    rig.count("a", 3).await;

    rig.assert_all_arrived().await;
}

async fn refusal(pool: &PgPool, url: &str) -> Error {
    outbox::migrate(pool).await.unwrap();
    let relay = outbox::Outbox::new("/counters").relay(pool, &rdkafka::ClientConfig::new());
    relay.with_cdc(url).await.err().expect("a refusal")
}

#[tokio::test]
async fn a_server_without_logical_replication_is_named_at_the_start() {
    let postgres = Postgres::private(&["wal_level=replica"]).await;
    let db = postgres.database().await;
    assert!(matches!(refusal(&db.pool, &db.url).await, Error::NoLogicalReplication));
}

#[tokio::test]
async fn an_address_that_asks_for_tls_is_refused_rather_than_used_in_the_clear() {
    let db = Database::new().await;
    let (address, _) = db.url.split_once('?').unwrap_or((&db.url, ""));
    let error = refusal(&db.pool, &format!("{address}?sslmode=require")).await;
    assert!(matches!(error, Error::ReplicationWithoutTls));
}

#[tokio::test]
async fn a_role_that_may_not_replicate_is_named_at_the_start() {
    let db = Database::new().await;
    sqlx::query("create role plain login password 'p@ss/word'").execute(&db.pool).await.unwrap();
    let (_, server) = db.url.split_once('@').unwrap();
    let error = refusal(&db.pool, &format!("postgres://plain:p%40ss%2Fword@{server}")).await.to_string();
    assert!(error.to_lowercase().replace(' ', "").contains("walsender"), "{error}");
}
