//! Hands rows to Kafka without waiting for each, and reports which were acknowledged. Both relays use it.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use crate::error::Interruption;
use crate::table::Row;

/// How much may be sent but not yet deleted. It bounds the relay's memory, and what a crash repeats.
const WINDOW_BYTES: u32 = 12 << 20;
/// What the producer holds for each record, beside its key and its payload.
const RECORD_OVERHEAD: usize = 256;
/// After this long with no acknowledgement, the producer and its connections are replaced.
const KAFKA_TIMEOUT: Duration = Duration::from_secs(15);

/// Sends rows in the order given. After a failure it must be dropped, with all that it still holds.
pub(crate) struct Sender {
    producer: ThreadedProducer<Reporter>,
    window: Arc<Semaphore>,
}

/// A row on its way. It takes up room in the window until this is dropped.
pub(crate) struct Sent {
    pub position: i64,
    _room: Option<OwnedSemaphorePermit>,
}

impl Sender {
    pub fn new(kafka: &ClientConfig) -> Result<(Self, Receipts), Interruption> {
        let (reporter, reports) = mpsc::unbounded_channel();
        let producer =
            settings(kafka).create_with_context(Reporter(reporter)).map_err(Interruption::Producer)?;
        let window = Arc::new(Semaphore::new(WINDOW_BYTES as usize));
        let receipts =
            Receipts { reports, window: window.clone(), progressed: Instant::now(), refusal: None };
        Ok((Self { producer, window }, receipts))
    }

    /// Queues a row, once the window has room for it.
    pub async fn send(&self, row: Row<'_>) -> Result<(), Interruption> {
        let bytes = (row.key.len() + row.payload.len() + RECORD_OVERHEAD).min(WINDOW_BYTES as usize);
        let room = self.window.clone().acquire_many_owned(bytes as u32).await.ok();
        let record =
            BaseRecord::with_opaque_to(row.topic, Box::new(Sent { position: row.position, _room: room }))
                .key(row.key)
                .payload(row.payload)
                .headers(events::kafka::headers());
        self.producer.send(record).map_err(|(cause, _)| refused(row.position, row.topic, cause))
    }

    /// Waits until every row that was sent has been deleted.
    pub async fn emptied(&self) {
        drop(self.window.acquire_many(WINDOW_BYTES).await);
    }
}

fn settings(kafka: &ClientConfig) -> ClientConfig {
    let mut settings = events::kafka::producer_settings(kafka);
    settings
        // If one record could time out or fail alone, the next of its key would overtake it.
        .remove("delivery.timeout.ms")
        .set("message.timeout.ms", "0")
        .set("enable.gapless.guarantee", "true")
        // A broker accepts any sequence number from a new producer, so a second request could pass a failed first.
        .set("max.in.flight.requests.per.connection", "1");
    let defaults = [
        // Records gather by themselves while the request before them is on its way.
        ("linger.ms", "0"),
        ("compression.type", "lz4"),
        // A broker that is back is used within a second.
        ("reconnect.backoff.max.ms", "1000"),
        // Shorter than `KAFKA_TIMEOUT`, so that a missing topic is reported by its name.
        ("topic.metadata.propagation.max.ms", "10000"),
    ];
    for (name, value) in defaults {
        if settings.get(name).is_none() {
            settings.set(name, value);
        }
    }
    settings
}

fn refused(position: i64, topic: &str, cause: KafkaError) -> Interruption {
    Interruption::Refused { position, topic: topic.to_owned(), cause }
}

/// Passes Kafka's answers from the producer's thread to [`Receipts`].
struct Reporter(UnboundedSender<Result<Sent, Box<Interruption>>>);

impl ClientContext for Reporter {}

impl ProducerContext for Reporter {
    type DeliveryOpaque = Box<Sent>;

    fn delivery(&self, result: &DeliveryResult<'_>, sent: Box<Sent>) {
        let report = match result {
            Ok(_) => Ok(*sent),
            Err((cause, record)) => Err(Box::new(refused(sent.position, record.topic(), cause.clone()))),
        };
        // Once the term has ended nobody listens, and the row stays in the table for the next.
        let _ = self.0.send(report);
    }
}

/// Kafka's answers, as they come: a partition that is slow holds up no other.
pub(crate) struct Receipts {
    reports: UnboundedReceiver<Result<Sent, Box<Interruption>>>,
    window: Arc<Semaphore>,
    progressed: Instant,
    refusal: Option<Box<Interruption>>,
}

impl Receipts {
    /// The rows acknowledged since the last call, or none if `wait` passes first.
    pub async fn next(&mut self, wait: Duration) -> Result<Vec<Sent>, Interruption> {
        if let Some(refusal) = self.refusal.take() {
            return Err(*refusal);
        }
        let idle = self.window.available_permits() == WINDOW_BYTES as usize;
        let mut reports = Vec::new();
        let _ = timeout(wait, self.reports.recv_many(&mut reports, usize::MAX)).await;
        if idle || !reports.is_empty() {
            self.progressed = Instant::now();
        } else if self.progressed.elapsed() > KAFKA_TIMEOUT {
            return Err(Interruption::KafkaSilent(KAFKA_TIMEOUT));
        }
        // A refusal is kept for the next call, so that the rows which did arrive are deleted first.
        let mut acknowledged = Vec::with_capacity(reports.len());
        for report in reports {
            match report {
                Ok(sent) => acknowledged.push(sent),
                Err(refusal) => drop(self.refusal.get_or_insert(refusal)),
            }
        }
        Ok(acknowledged)
    }
}
