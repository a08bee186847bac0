//! Hands rows to Kafka without waiting for each, and reports those that Kafka has stored.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use crate::error::Interruption;
use crate::key_queues::KeyQueues;
use crate::table::Row;

/// How much may be sent but not yet deleted. It bounds the relay's memory, and what a crash repeats.
const WINDOW_BYTES: u32 = 12 << 20;
/// What the producer holds for each record, beside its key and its payload.
const RECORD_OVERHEAD: usize = 256;
/// After this long with no acknowledgement, the producer and its connections are replaced.
const KAFKA_TIMEOUT: Duration = Duration::from_secs(10);
/// How often that is checked.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Acknowledgements gather for this long, since each delete costs the database a flush to disk.
const DELETE_EVERY: Duration = Duration::from_millis(20);
/// Well within the `idle_session_timeout` that takes the lock from a frozen leader.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Sends each key's rows in the order given. After a failure it must be dropped, so that its queued rows cannot
/// overtake the one that failed.
pub(crate) struct Sender {
    producer: ThreadedProducer<Reporter>,
    window: Arc<Semaphore>,
    queues: Mutex<KeyQueues<(Row, InFlight)>>,
    hasher: RandomState,
}

/// A row between its sending and its deletion. Dropping this frees the row's share of the window.
pub(crate) struct InFlight {
    pub position: i64,
    key_hash: u64,
    _permit: Option<OwnedSemaphorePermit>,
}

/// The producer's delivery reports: each is a row that Kafka stored, or a failure.
pub(crate) type Reports = UnboundedReceiver<Result<InFlight, Interruption>>;

/// The rows that Kafka has stored, and which may now be deleted.
pub(crate) struct Acknowledgements(pub UnboundedReceiver<InFlight>);

impl Acknowledgements {
    /// The rows acknowledged since the last call. After a second with none, the batch is empty, which makes the
    /// leader's heartbeat. `None` means that Kafka has failed, and no more will come.
    pub async fn next_batch(&mut self) -> Option<Vec<InFlight>> {
        sleep(DELETE_EVERY).await;
        let mut rows = Vec::new();
        let is_closed = timeout(HEARTBEAT, self.0.recv_many(&mut rows, usize::MAX)).await == Ok(0);
        (!is_closed).then_some(rows)
    }
}

impl Sender {
    pub fn new(kafka: &ClientConfig) -> Result<(Self, Reports), Interruption> {
        let (reporter, reports) = mpsc::unbounded_channel();
        let sender = Self {
            producer: settings(kafka)
                .create_with_context(Reporter(reporter))
                .map_err(Interruption::Producer)?,
            window: Arc::new(Semaphore::new(WINDOW_BYTES as usize)),
            queues: Mutex::new(KeyQueues::new()),
            hasher: RandomState::new(),
        };
        Ok((sender, reports))
    }

    /// Queues a row, once the window has room for it.
    pub async fn send(&self, row: Row) -> Result<(), Interruption> {
        let bytes = (row.key.len() + row.payload.len() + RECORD_OVERHEAD).min(WINDOW_BYTES as usize);
        let permit = self.window.clone().acquire_many_owned(bytes as u32).await.ok();
        let key_hash = self.hasher.hash_one((&row.topic, &row.key));
        let in_flight = InFlight { position: row.position, key_hash, _permit: permit };
        match self.queues.lock().await.admit(key_hash, (row, in_flight)) {
            Some((row, in_flight)) => self.produce(&row, in_flight),
            None => Ok(()),
        }
    }

    /// Passes on each acknowledgement as it comes, so that a slow partition holds up no other.
    /// It ends when Kafka refuses a row, or acknowledges none for too long.
    pub async fn forward_until_failure(
        &self,
        mut reports: Reports,
        acknowledge: UnboundedSender<InFlight>,
    ) -> Result<Infallible, Interruption> {
        let (mut batch, mut progressed_at) = (Vec::new(), Instant::now());
        loop {
            let _ = timeout(CHECK_EVERY, reports.recv_many(&mut batch, usize::MAX)).await;
            let mut queues = self.queues.lock().await;
            if queues.is_empty() || !batch.is_empty() {
                progressed_at = Instant::now();
            } else if progressed_at.elapsed() > KAFKA_TIMEOUT {
                return Err(Interruption::KafkaSilent(KAFKA_TIMEOUT));
            }
            for report in batch.drain(..) {
                let stored = report?;
                for (row, in_flight) in queues.acknowledge(stored.key_hash) {
                    self.produce(&row, in_flight)?;
                }
                let _ = acknowledge.send(stored);
            }
        }
    }

    /// Waits until every row that was queued has been deleted.
    pub async fn all_deleted(&self) {
        drop(self.window.acquire_many(WINDOW_BYTES).await);
    }

    fn produce(
        &self,
        Row { topic, key, payload, .. }: &Row,
        in_flight: InFlight,
    ) -> Result<(), Interruption> {
        let record = BaseRecord::with_opaque_to(topic, Box::new(in_flight));
        let record = record.key(key).payload(payload).headers(events::kafka::headers());
        self.producer.send(record).map_err(|(cause, record)| refused(&record.delivery_opaque, topic, cause))
    }
}

fn settings(kafka: &ClientConfig) -> ClientConfig {
    let mut settings = events::kafka::producer_settings(kafka);
    // If one record could time out or fail alone, the next of its key would overtake it.
    settings
        .remove("delivery.timeout.ms")
        .set("message.timeout.ms", "0")
        .set("enable.gapless.guarantee", "true");
    let defaults = [
        // Batches form without a linger, while the request before them is in flight.
        ("linger.ms", "0"),
        ("compression.type", "lz4"),
        // A broker that is back is used within a second.
        ("reconnect.backoff.max.ms", "1000"),
        // Shorter than `KAFKA_TIMEOUT`, so that a missing topic is reported by its name.
        ("topic.metadata.propagation.max.ms", "7000"),
    ];
    for (name, value) in defaults {
        if settings.get(name).is_none() {
            settings.set(name, value);
        }
    }
    settings
}

fn refused(row: &InFlight, topic: &str, cause: KafkaError) -> Interruption {
    Interruption::Refused { position: row.position, topic: topic.to_owned(), cause }
}

/// Carries delivery reports from the producer's thread to [`Sender::forward_until_failure`].
struct Reporter(UnboundedSender<Result<InFlight, Interruption>>);

impl ClientContext for Reporter {}

impl ProducerContext for Reporter {
    type DeliveryOpaque = Box<InFlight>;

    fn delivery(&self, result: &DeliveryResult<'_>, row: Box<InFlight>) {
        let (record, stored) = match result {
            Ok(record) => (record, events::kafka::check_stored(record.offset())),
            Err((cause, record)) => (record, Err(cause.clone())),
        };
        // Once the relay has stopped leading, the channel is closed. The row stays for the next leader.
        let _ = self.0.send(match stored {
            Ok(()) => Ok(*row),
            Err(cause) => Err(refused(&row, record.topic(), cause)),
        });
    }
}
