//! Kafka and PostgreSQL fail, and the relay carries on by itself.

use events::Event;
use futures::future::join_all;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, ResourceSpecifier};
use serde::{Deserialize, Serialize};
use testkit::{Database, Kafka, Postgres, eventually};

use crate::counters::step;
use crate::rig::{Reading, Rig};

with_both_relays! {
    a_database_crash_under_load_loses_nothing,
    an_event_that_kafka_refuses_is_not_overtaken,
    a_missing_topic_holds_up_no_other,
    a_restore_under_a_running_relay_strands_and_reorders_nothing,
}

/// Both relays share this test, and so its broker and its long wait.
#[tokio::test]
async fn a_kafka_outage_that_outlasts_the_producer_loses_nothing() {
    let kafka = Kafka::private().await;
    let rigs = join_all([Reading::Table, Reading::Log].map(async |reading| {
        let rig = Rig::on(Database::new().await, kafka.clone()).await;
        let relay = rig.start(reading).await;
        rig.count("a", 5).await;
        rig.drained().await;
        (rig, relay)
    }))
    .await;

    kafka.kill().await;
    join_all(rigs.iter().map(async |(rig, _)| {
        let term = rig.leader_after(0).await;
        rig.count("a", 5).await;
        rig.leader_after(term).await;
        rig.count("a", 5).await;
        assert_eq!(rig.depth().await, 10);
    }))
    .await;

    kafka.start().await;
    for (rig, _) in &rigs {
        rig.count("a", 5).await;
        rig.assert_all_arrived().await;
    }
}

async fn a_database_crash_under_load_loses_nothing(reading: Reading) {
    let postgres = Postgres::private(&[]).await;
    let rig = Rig::on(postgres.database().await, Kafka::shared().await).await;
    let _relay = rig.start(reading).await;
    let writers = rig.write_steadily();
    rig.relayed_more(50).await;

    postgres.kill().await;
    postgres.start().await;
    rig.ready(reading).await;
    rig.relayed_more(50).await;
    writers.stop().await;

    rig.assert_all_arrived().await;
}

async fn a_restore_under_a_running_relay_strands_and_reorders_nothing(reading: Reading) {
    let rig = Rig::new().await;
    rig.count("a", 10).await;
    let _relay = rig.start(reading).await;
    rig.drained().await;

    // Half of the new events get positions that the relay has passed, and half do not.
    let mut tx = rig.db.pool.begin().await.unwrap();
    sqlx::query("truncate outbox restart identity").execute(&mut *tx).await.unwrap();
    let events = step(&mut tx, "a", 20).await.unwrap();
    rig.outbox.publish_all(&mut tx, &events).await.unwrap();
    tx.commit().await.unwrap();
    rig.assert_all_arrived().await;

    // A restore of the data alone keeps the table, and sets its sequence back.
    rig.ready(reading).await;
    sqlx::query("select setval('outbox_position_seq', 1)").execute(&rig.db.pool).await.unwrap();
    rig.count("a", 3).await;
    rig.assert_all_arrived().await;
}

async fn an_event_that_kafka_refuses_is_not_overtaken(reading: Reading) {
    let rig = Rig::new().await;
    limit_records(&rig, "100000").await;
    let _relay = rig.start(reading).await;
    let term = rig.leader_after(0).await;
    let mut tx = rig.db.pool.begin().await.unwrap();
    let mut events = step(&mut tx, "a", 20).await.unwrap();
    // The first is so large that none of the others fits beside it, and they follow in a second request.
    events.iter_mut().for_each(|event| event.padding = "x".repeat(3000));
    let noise = std::iter::repeat_with(fastrand::alphanumeric).take(outbox::MAX_EVENT_BYTES - 1000);
    events[0].padding = noise.collect();
    rig.outbox.publish_all(&mut tx, &events).await.unwrap();
    tx.commit().await.unwrap();

    rig.leader_after(term).await;
    limit_records(&rig, "2000000").await;

    rig.assert_all_arrived().await;
}

/// Sets the topic's size limit, and waits until the broker has it.
async fn limit_records(rig: &Rig, bytes: &str) {
    const LIMIT: &str = "max.message.bytes";
    let admin: AdminClient<_> = rig.kafka.config().create().unwrap();
    let (topic, options) = (ResourceSpecifier::Topic(&rig.topic), AdminOptions::new());
    admin.alter_configs([&AlterConfig::new(topic).set(LIMIT, bytes)], &options).await.unwrap();
    let limit = || async {
        let described = admin.describe_configs([&topic], &options).await.unwrap().remove(0).unwrap();
        described.get(LIMIT).and_then(|entry| entry.value.clone())
    };
    eventually(limit, |limit| limit.as_deref() == Some(bytes)).await;
}

#[derive(Serialize, Deserialize)]
struct Strayed;

impl Event for Strayed {
    const TYPE: &'static str = "test.strayed.v1";
    const TOPIC: &'static str = "missing";

    fn key(&self) -> String {
        "stray".to_owned()
    }
}

async fn a_missing_topic_holds_up_no_other(reading: Reading) {
    let rig = Rig::new().await;
    let _relay = rig.start(reading).await;
    let mut tx = rig.db.pool.begin().await.unwrap();
    rig.outbox.clone().publishes::<Strayed>().publish(&mut tx, &Strayed).await.unwrap();
    tx.commit().await.unwrap();
    rig.count("a", 3).await;
    eventually(|| rig.depth(), |depth| *depth == 1).await;

    let missing = rig.topic.replace("counts", "missing");
    rig.kafka.create_topic(&missing, 1).await;

    rig.assert_all_arrived().await;
    assert!(!rig.kafka.records(&missing).await.is_empty());
}
