//! How an event becomes a Kafka record, and how a producer knows that Kafka has stored it.

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};

/// The settings that every producer of events needs, on top of the caller's brokers and credentials.
pub fn producer_settings(kafka: &ClientConfig) -> ClientConfig {
    let mut settings = kafka.clone();
    settings
        .set("acks", "all")
        // Without this, a retry can overtake an earlier record.
        .set("enable.idempotence", "true")
        // A broker that does not know a producer takes any sequence number from it. With two requests in flight it
        // could refuse the first and store the second, and librdkafka would then report both as delivered.
        .remove("max.in.flight")
        .set("max.in.flight.requests.per.connection", "1")
        // The Java client's partitioner, so that Debezium sends a key to the same partition as we do.
        .set("partitioner", "murmur2_random")
        // A misspelt topic would otherwise be created, with the broker's default of one partition.
        .set("allow.auto.create.topics", "false");
    settings
}

/// Sends one record, and succeeds only if Kafka has stored it. After an error it may be stored all the same.
pub async fn send(producer: &FutureProducer, record: FutureRecord<'_, str, [u8]>) -> KafkaResult<()> {
    let report = producer.send_result(record).map_err(|(error, _)| error)?;
    let delivery = report.await.map_err(|_| KafkaError::Canceled)?.map_err(|(error, _)| error)?;
    check_stored(delivery.offset)
}

/// Checks the offset in a report of success, which is the proof that a broker stored the record.
///
/// librdkafka also reports a success that it has only inferred, as when a later record of the partition was stored.
/// That inference can be wrong, and such a report has no offset.
pub fn check_stored(offset: i64) -> KafkaResult<()> {
    if offset < 0 { Err(KafkaError::MessageProduction(RDKafkaErrorCode::NoOffset)) } else { Ok(()) }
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
