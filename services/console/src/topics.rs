//! Reads events from the topics, outside any consumer group.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use chrono::{DateTime, Utc};
use events::Envelope;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use runtime::{Error, Result};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

const KAFKA_TIMEOUT: Duration = Duration::from_secs(3);
/// A search of long topics stops here, and says that it is not complete.
const MAX_SEARCH: Duration = Duration::from_secs(15);
const MAX_FOUND: usize = 5_000;

/// Where to start in each partition.
#[derive(Clone, Copy)]
pub enum Start {
    Since(DateTime<Utc>),
    Last(i64),
}

pub struct Found {
    /// Oldest first, without repeats.
    pub events: Vec<Envelope<Value>>,
    pub complete: bool,
}

/// One Kafka client, made at first use, which readers take in turn.
#[derive(Clone)]
pub struct Reader {
    settings: ClientConfig,
    client: Arc<Mutex<Option<BaseConsumer>>>,
}

impl Reader {
    pub fn new(kafka: &ClientConfig) -> Self {
        let mut settings = kafka.clone();
        // The client insists on a group, but never joins it or commits to it.
        settings
            .set("group.id", "console")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest");
        settings.set("fetch.wait.max.ms", "50").set("fetch.queue.backoff.ms", "10");
        settings.set("queued.max.messages.kbytes", "4096");
        Self { settings, client: Arc::default() }
    }

    /// The events from `start` until now whose JSON contains `text`.
    pub async fn read(&self, start: Start, text: String) -> Result<Found> {
        let (settings, mut client) = (self.settings.clone(), self.client.clone().lock_owned().await);
        let read = move || {
            let client = match &mut *client {
                Some(client) => client,
                empty => empty.insert(settings.create()?),
            };
            let found = search(client, start, &text);
            client.unassign().and(found)
        };
        let found = spawn_blocking(read).await.context("reading the topics panicked")?;
        found.map_err(|error| Error::Unavailable(format!("Kafka is unavailable: {error}.")))
    }
}

fn search(client: &BaseConsumer, start: Start, text: &str) -> KafkaResult<Found> {
    let mut ends = assign(client, start)?;
    let (mut events, started) = (HashMap::new(), Instant::now());
    while !ends.is_empty() && events.len() < MAX_FOUND && started.elapsed() < MAX_SEARCH {
        // An error here is a lost connection, which the client restores by itself.
        let Some(Ok(record)) = client.poll(KAFKA_TIMEOUT) else { continue };
        ends.retain(|(topic, partition, end)| {
            (topic.as_str(), *partition) != (record.topic(), record.partition()) || record.offset() + 1 < *end
        });
        let json = record.payload_view::<str>().and_then(Result::ok).filter(|json| json.contains(text));
        if let Some(event) = json.and_then(|json| serde_json::from_str::<Envelope<Value>>(json).ok()) {
            events.entry(event.id.clone()).or_insert(event);
        }
    }
    let mut events: Vec<_> = events.into_values().collect();
    events.sort_by_key(|event| event.time);
    Ok(Found { events, complete: ends.is_empty() })
}

/// Starts reading the partitions that have something to read, and returns where each of them ends.
fn assign(client: &BaseConsumer, start: Start) -> KafkaResult<Vec<(String, i32, i64)>> {
    let metadata = client.fetch_metadata(None, KAFKA_TIMEOUT)?;
    let offsets_at = |time: Offset| {
        let mut partitions = TopicPartitionList::new();
        for topic in metadata.topics().iter().filter(|topic| contracts::topics::ALL.contains(&topic.name())) {
            for partition in topic.partitions() {
                partitions.add_partition_offset(topic.name(), partition.id(), time)?;
            }
        }
        client.offsets_for_times(partitions, KAFKA_TIMEOUT).map(|offsets| offsets.to_topic_map())
    };
    let earliest = offsets_at(match start {
        Start::Since(time) => Offset::Offset(time.timestamp_millis()),
        Start::Last(_) => Offset::Beginning,
    })?;

    let (mut assignment, mut ends) = (TopicPartitionList::new(), Vec::new());
    for (key, end) in offsets_at(Offset::End)? {
        let (Some(&Offset::Offset(earliest)), Offset::Offset(end)) = (earliest.get(&key), end) else {
            continue;
        };
        let (topic, partition) = key;
        let first = if let Start::Last(count) = start { earliest.max(end - count) } else { earliest };
        if first < end {
            assignment.add_partition_offset(&topic, partition, Offset::Offset(first))?;
            ends.push((topic, partition, end));
        }
    }
    client.assign(&assignment)?;
    Ok(ends)
}
