//! How an event becomes a Kafka record.

use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::FutureRecord;

/// The settings that every producer of events needs, on top of the caller's brokers and credentials.
pub fn producer_settings(kafka: &ClientConfig) -> ClientConfig {
    let mut settings = kafka.clone();
    settings
        .set("acks", "all")
        // Without this, a retry can overtake an earlier record.
        .set("enable.idempotence", "true")
        // The Java client's partitioner, so that Debezium sends a key to the same partition as we do.
        .set("partitioner", "murmur2_random")
        // A topic that is made by accident gets one partition.
        .set("allow.auto.create.topics", "false");
    settings
}

/// A record that holds a serialised [`Envelope`](crate::Envelope).
pub fn record<'a>(topic: &'a str, key: &'a str, envelope: &'a [u8]) -> FutureRecord<'a, str, [u8]> {
    FutureRecord::to(topic).key(key).payload(envelope).headers(headers())
}

/// The headers of such a record. Without them, CloudEvents readers look for the envelope's fields there.
pub fn headers() -> OwnedHeaders {
    let structured = Header { key: "content-type", value: Some("application/cloudevents+json") };
    OwnedHeaders::new_with_capacity(1).insert(structured)
}
