//! The events that are relayed, and a consumer that checks them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use events::{Envelope, Event};
use outbox::Outbox;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use testkit::Kafka;

pub const TOPIC: &str = "samples";
pub const SOURCE: &str = "/bench";
const PARTITIONS: i32 = 6;
/// Brings an envelope to 500 bytes.
const FILLING_BYTES: usize = 219;
/// How many events go in one statement.
const CHUNK: usize = 5000;
/// A side that delivers nothing for this long has failed.
pub const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub key: String,
    pub number: u64,
    pub filling: String,
}

impl Event for Sample {
    const TYPE: &'static str = "bench.sample.v1";
    const TOPIC: &'static str = TOPIC;

    fn key(&self) -> String {
        self.key.clone()
    }
}

impl Sample {
    /// The filling is random, so that compression gains no more than it would on real events.
    pub fn new(number: u64, keys: u64) -> Self {
        let filling = std::iter::repeat_with(fastrand::alphanumeric).take(FILLING_BYTES).collect();
        Self { key: format!("{:06}", number % keys), number, filling }
    }

    /// Publishes the events in one transaction, and returns when it has committed.
    pub async fn commit(pool: &PgPool, events: &[Self]) -> Result<Instant> {
        let (outbox, mut tx) = (Outbox::new(SOURCE).publishes::<Self>(), pool.begin().await?);
        for chunk in events.chunks(CHUNK) {
            outbox.publish_all(&mut tx, chunk).await?;
        }
        tx.commit().await?;
        Ok(Instant::now())
    }
}

pub async fn start_kafka() -> Kafka {
    let kafka = Kafka::private().await;
    kafka.create_topic(TOPIC, PARTITIONS).await;
    kafka
}

/// Watches the topic from where it ended when this was made. Its calls block.
pub struct Watcher {
    consumer: BaseConsumer,
    from: Vec<i64>,
}

impl Watcher {
    pub fn new(kafka: &Kafka) -> Result<Self> {
        let mut settings = kafka.config();
        settings
            .set("group.id", "bench")
            .set("enable.auto.commit", "false")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.wait.max.ms", "50");
        let mut watcher = Self { consumer: settings.create()?, from: Vec::new() };
        watcher.from = watcher.ends()?;
        Ok(watcher)
    }

    /// When Kafka came to hold `events` more. It reads none of them, and so takes no time from the relay.
    pub fn wait_for(&self, events: u64) -> Result<Instant> {
        let (started, goal) = (Instant::now(), self.from.iter().sum::<i64>() + events as i64);
        while self.ends()?.iter().sum::<i64>() < goal {
            ensure!(started.elapsed() < TIMEOUT, "the events did not all arrive");
            std::thread::sleep(Duration::from_millis(25));
        }
        Ok(Instant::now())
    }

    /// When each event arrived, by its number. Fails unless all do, in their keys' order.
    pub fn read(&self, events: u64) -> Result<Vec<Instant>> {
        let mut partitions = TopicPartitionList::new();
        for (partition, offset) in (0..).zip(&self.from) {
            partitions.add_partition_offset(TOPIC, partition, Offset::Offset(*offset))?;
        }
        self.consumer.assign(&partitions)?;

        let (mut arrivals, mut latest) = (vec![None; events as usize], HashMap::new());
        for _ in 0..events {
            let record = self.consumer.poll(TIMEOUT).context("an event did not arrive")??;
            let arrived = Instant::now();
            let Envelope::<Sample> { data, .. } =
                serde_json::from_slice(record.payload().unwrap_or_default())?;
            let previous = latest.insert(data.key, data.number);
            ensure!(previous < Some(data.number), "an event is repeated or out of order");
            *arrivals.get_mut(data.number as usize).context("an event was never sent")? = Some(arrived);
        }
        arrivals.into_iter().collect::<Option<_>>().context("an event is missing")
    }

    fn ends(&self) -> Result<Vec<i64>> {
        (0..PARTITIONS)
            .map(|partition| Ok(self.consumer.fetch_watermarks(TOPIC, partition, TIMEOUT)?.1))
            .collect()
    }
}
