//! A row is deleted only if Kafka has stored it, whatever the client reports.

use events::kafka::{producer_settings, record, send};
use futures::future::join_all;
use rdkafka::Message;
use rdkafka::error::RDKafkaErrorCode::{self, DuplicateSequenceNumber, NotLeaderForPartition};
use rdkafka::producer::FutureProducer;
use testkit::{KafkaProxy, eventually};

use crate::rig::{Rig, Running};

#[tokio::test]
async fn a_first_write_that_is_refused_while_the_next_is_ready_is_not_lost() {
    relay_past(NotLeaderForPartition).await;
}

/// librdkafka takes this error for a success, and so reports a record that has no offset.
#[tokio::test]
async fn a_success_that_the_client_only_infers_deletes_no_row() {
    relay_past(DuplicateSequenceNumber).await;
}

async fn relay_past(error: RDKafkaErrorCode) {
    let rig = Rig::new().await;
    // The hazard is between two keys of one partition.
    rig.kafka.recreate_topic(&rig.topic, 1).await;
    let proxy = KafkaProxy::to(&rig.kafka.hosts()).await;
    proxy.refuse_next_write(error);
    let _relay = Running::relay(&rig.outbox.relay(&rig.db.pool, &proxy.config()));

    rig.count("first", 3).await;
    eventually(|| async { proxy.has_refused() }, |refused| *refused).await;
    rig.count("second", 3).await;

    rig.assert_all_arrived().await;
}

#[tokio::test]
async fn any_producer_with_our_settings_keeps_a_refused_first_write_and_its_order() {
    let rig = Rig::new().await;
    let proxy = KafkaProxy::to(&rig.kafka.hosts()).await;
    proxy.refuse_next_write(NotLeaderForPartition);
    let producer: FutureProducer =
        producer_settings(proxy.config().set("max.in.flight", "5")).create().unwrap();
    let queue =
        |payload: &'static str| producer.send_result(record(&rig.topic, "a", payload.as_bytes())).unwrap();

    let first = queue("first");
    eventually(|| async { proxy.has_refused() }, |refused| *refused).await;
    for report in join_all([first, queue("second")]).await {
        report.unwrap().unwrap();
    }

    let stored = rig.records().await;
    assert_eq!(Vec::from_iter(stored.iter().filter_map(Message::payload)), [b"first".as_slice(), b"second"]);
}

#[tokio::test]
async fn a_direct_send_fails_on_a_success_that_the_client_only_infers() {
    let rig = Rig::new().await;
    let proxy = KafkaProxy::to(&rig.kafka.hosts()).await;
    proxy.refuse_next_write(DuplicateSequenceNumber);
    let producer: FutureProducer = producer_settings(&proxy.config()).create().unwrap();

    send(&producer, record(&rig.topic, "a", b"refused")).await.unwrap_err();
    send(&producer, record(&rig.topic, "a", b"stored")).await.unwrap();

    assert_eq!(rig.records().await.len(), 1);
}
