//! Controls: without the outbox, the same crashes lose or invent an event, and the same check sees it.

use std::time::Duration;

use events::Envelope;
use events::kafka::{producer_settings, record};
use rdkafka::producer::FutureProducer;

use crate::counters::{Counted, Faults, Tx, step};
use crate::rig::{Reading, Rig};

/// A request that has changed the database, and has yet to commit and to tell Kafka. Dropping it is the crash.
async fn request(rig: &Rig) -> (Tx, Counted) {
    let mut tx = rig.db.pool.begin().await.unwrap();
    let event = step(&mut tx, "a", 1).await.unwrap().remove(0);
    (tx, event)
}

async fn send(rig: &Rig, event: &Counted) {
    let producer: FutureProducer = producer_settings(&rig.kafka.config()).create().unwrap();
    let envelope = serde_json::to_vec(&Envelope::new("/counters", event)).unwrap();
    producer.send(record(&rig.topic, &event.counter, &envelope), Duration::ZERO).await.unwrap();
}

#[tokio::test]
async fn committing_and_then_sending_loses_an_event() {
    let rig = Rig::new().await;
    let (tx, event) = request(&rig).await;
    tx.commit().await.unwrap();
    send(&rig, &event).await;
    assert_eq!(rig.faults().await, Faults::default());

    let (tx, event) = request(&rig).await;
    tx.commit().await.unwrap();
    drop(event);

    assert_eq!(rig.faults().await, Faults { lost: 1, ..Faults::default() });
}

#[tokio::test]
async fn sending_and_then_committing_invents_an_event() {
    let rig = Rig::new().await;
    let (tx, event) = request(&rig).await;
    send(&rig, &event).await;
    tx.commit().await.unwrap();
    assert_eq!(rig.faults().await, Faults::default());

    let (tx, event) = request(&rig).await;
    send(&rig, &event).await;
    drop(tx);

    assert_eq!(rig.faults().await, Faults { invented: 1, ..Faults::default() });
}

#[tokio::test]
async fn committing_and_then_sending_reorders_events_with_no_crash_at_all() {
    let rig = Rig::new().await;
    let (tx, slow) = request(&rig).await;
    tx.commit().await.unwrap();
    let (tx, quick) = request(&rig).await;
    tx.commit().await.unwrap();
    send(&rig, &quick).await;
    send(&rig, &slow).await;

    assert_eq!(rig.faults().await, Faults { overtaken: 1, ..Faults::default() });
}

with_both_relays!(the_outbox_survives_a_crash_on_either_side_of_the_commit);

async fn the_outbox_survives_a_crash_on_either_side_of_the_commit(reading: Reading) {
    let rig = Rig::new().await;
    let (mut tx, event) = request(&rig).await;
    rig.outbox.publish(&mut tx, &event).await.unwrap();
    drop(tx);

    let (mut tx, event) = request(&rig).await;
    rig.outbox.publish(&mut tx, &event).await.unwrap();
    tx.commit().await.unwrap();
    drop(event);

    let _after_the_restart = rig.start(reading).await;
    assert_eq!(rig.faults().await, Faults::default());
}
