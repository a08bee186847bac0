//! The parcel service against a real PostgreSQL and a real Kafka.

mod releases;

use std::time::Duration;

use events::Event;
use parcels::ParcelSent;
use rdkafka::Message;
use rdkafka::producer::FutureProducer;
use serde_json::json;
use testkit::{Database, Kafka, eventually};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

#[tokio::test]
async fn a_parcel_is_charged_once_through_a_kafka_outage_and_a_repeat() {
    let (db, kafka) = tokio::join!(Database::new(), Kafka::private());
    // One partition, so that a later parcel's charge shows that the repeat has been dealt with.
    kafka.create_topic(ParcelSent::TOPIC, 1).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let stop = CancellationToken::new();
    let service = tokio::spawn(parcels::run(listener, db.pool.clone(), kafka.config(), stop.clone()));

    let (http, customer_id) = (reqwest::Client::builder().no_proxy().build().unwrap(), Uuid::new_v4());
    let send = async |grams: i32| {
        let parcel = json!({ "customer_id": customer_id, "grams": grams });
        http.post(format!("http://{address}/parcels")).json(&parcel).send().await.unwrap().status()
    };
    let bill = || async {
        let reply = http.get(format!("http://{address}/bills/{customer_id}")).send().await.unwrap();
        reply.json::<i64>().await.unwrap()
    };

    kafka.pause().await;
    assert_eq!(send(0).await, 422);
    assert_eq!(send(500).await, 200);
    assert_eq!(bill().await, 0);
    kafka.resume().await;
    eventually(bill, |cents| *cents == 1000).await;

    let first = kafka.records(ParcelSent::TOPIC).await.remove(0);
    let producer: FutureProducer = kafka.config().create().unwrap();
    let repeat = events::kafka::record(
        ParcelSent::TOPIC,
        first.key_view().unwrap().unwrap(),
        first.payload().unwrap(),
    );
    producer.send(repeat, Duration::ZERO).await.unwrap();
    assert_eq!(send(1).await, 200);
    assert_eq!(eventually(bill, |cents| *cents != 1000).await, 1002);

    stop.cancel();
    service.await.unwrap().unwrap();
}
