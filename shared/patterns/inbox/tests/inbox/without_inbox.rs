//! The control: the same repeat, given to a consumer that trusts Kafka to deliver once.

use rdkafka::Message;
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};

use crate::world::{Replica, take_effect};

#[tokio::test]
async fn a_consumer_with_no_inbox_doubles_what_the_inbox_does_once() {
    let world = world!("control", partitions: 1);
    // A relay that dies between Kafka's acknowledgement and its own record of it sends the event again.
    world.publish(&["a1", "a1"]).await;

    let mut settings = world.kafka.config();
    settings.set("group.id", "naive").set("auto.offset.reset", "earliest").set("enable.auto.commit", "false");
    let naive: StreamConsumer = settings.create().unwrap();
    naive.subscribe(&[world.topic()]).unwrap();
    let mut db = world.db.pool.acquire().await.unwrap();
    let mut handled = 0;
    while handled < 2 {
        let Ok(message) = naive.recv().await else { continue };
        let event: serde_json::Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
        take_effect(&mut db, event["data"]["name"].as_str().unwrap()).await.unwrap();
        naive.commit_message(&message, CommitMode::Async).unwrap();
        handled += 1;
    }
    assert_eq!(world.effects().await, ["a1", "a1"]);

    sqlx::query("truncate effects").execute(&mut *db).await.unwrap();
    let _replica = Replica::start(world.inbox());
    world.caught_up().await;
    assert_eq!(world.effects().await, ["a1"]);
}
