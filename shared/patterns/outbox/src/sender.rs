//! Hands rows to Kafka without waiting for each, and passes on those it acknowledges. Both relays use it.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use crate::error::Interruption;
use crate::lanes::Lanes;
use crate::table::Row;

/// How much may be sent but not yet deleted. It bounds the relay's memory, and what a crash repeats.
const WINDOW_BYTES: u32 = 12 << 20;
/// What the producer holds for each record, beside its key and its payload.
const RECORD_OVERHEAD: usize = 256;
/// After this long with no acknowledgement, the producer and its connections are replaced.
const KAFKA_TIMEOUT: Duration = Duration::from_secs(10);
/// How often that is checked.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Sends each key's rows in the order given. After a failure it must be dropped, with all that it holds.
pub(crate) struct Sender {
    producer: ThreadedProducer<Reporter>,
    window: Arc<Semaphore>,
    lanes: Mutex<Lanes<Held>>,
    hasher: RandomState,
}

/// Follows a row on its way, and takes up room in the window until it is dropped.
pub(crate) struct Ticket {
    pub position: i64,
    lane: u64,
    _room: Option<OwnedSemaphorePermit>,
}

struct Held {
    topic: String,
    key: String,
    payload: String,
    ticket: Ticket,
}

/// Kafka's answer for one row.
type Report = Result<Ticket, Interruption>;

impl Sender {
    pub fn new(kafka: &ClientConfig) -> Result<(Self, UnboundedReceiver<Report>), Interruption> {
        let (reporter, reports) = mpsc::unbounded_channel();
        let sender = Self {
            producer: settings(kafka)
                .create_with_context(Reporter(reporter))
                .map_err(Interruption::Producer)?,
            window: Arc::new(Semaphore::new(WINDOW_BYTES as usize)),
            lanes: Mutex::new(Lanes::new()),
            hasher: RandomState::new(),
        };
        Ok((sender, reports))
    }

    /// Queues a row, once the window has room for it.
    pub async fn send(&self, Row { position, topic, key, payload }: Row<'_>) -> Result<(), Interruption> {
        let bytes = (key.len() + payload.len() + RECORD_OVERHEAD).min(WINDOW_BYTES as usize);
        let room = self.window.clone().acquire_many_owned(bytes as u32).await.ok();
        let ticket = Ticket { position, lane: self.hasher.hash_one((topic, key)), _room: room };
        match self.lanes.lock().await.enter(ticket.lane) {
            Some(queue) => {
                queue.push(Held { topic: topic.into(), key: key.into(), payload: payload.into(), ticket })
            }
            None => self.produce(topic, key, payload, ticket)?,
        }
        Ok(())
    }

    /// Passes on each acknowledgement as it comes, so that a slow partition holds up no other.
    pub async fn listen(
        &self,
        mut reports: UnboundedReceiver<Report>,
        acknowledged: UnboundedSender<Ticket>,
    ) -> Result<Infallible, Interruption> {
        let (mut answers, mut progressed) = (Vec::new(), Instant::now());
        loop {
            let _ = timeout(CHECK_EVERY, reports.recv_many(&mut answers, usize::MAX)).await;
            let mut lanes = self.lanes.lock().await;
            if lanes.is_empty() || !answers.is_empty() {
                progressed = Instant::now();
            } else if progressed.elapsed() > KAFKA_TIMEOUT {
                return Err(Interruption::KafkaSilent(KAFKA_TIMEOUT));
            }
            for answer in answers.drain(..) {
                let ticket = answer?;
                for held in lanes.leave(ticket.lane) {
                    self.produce(&held.topic, &held.key, &held.payload, held.ticket)?;
                }
                let _ = acknowledged.send(ticket);
            }
        }
    }

    /// Waits until every row that was queued has been deleted.
    pub async fn emptied(&self) {
        drop(self.window.acquire_many(WINDOW_BYTES).await);
    }

    fn produce(&self, topic: &str, key: &str, payload: &str, ticket: Ticket) -> Result<(), Interruption> {
        let record = BaseRecord::with_opaque_to(topic, Box::new(ticket));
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
        // Records gather by themselves while the requests before them are on their way.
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

fn refused(ticket: &Ticket, topic: &str, cause: KafkaError) -> Interruption {
    Interruption::Refused { position: ticket.position, topic: topic.to_owned(), cause }
}

/// Carries Kafka's answers from the producer's thread to [`Sender::listen`].
struct Reporter(UnboundedSender<Report>);

impl ClientContext for Reporter {}

impl ProducerContext for Reporter {
    type DeliveryOpaque = Box<Ticket>;

    fn delivery(&self, result: &DeliveryResult<'_>, ticket: Box<Ticket>) {
        let (record, stored) = match result {
            Ok(record) => (record, events::kafka::check_stored(record.offset())),
            Err((cause, record)) => (record, Err(cause.clone())),
        };
        // Once the term has ended nobody listens, and the row stays in the table for the next.
        let _ = self.0.send(match stored {
            Ok(()) => Ok(*ticket),
            Err(cause) => Err(refused(&ticket, record.topic(), cause)),
        });
    }
}
