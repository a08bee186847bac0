//! How far a consumer is behind. It asks the broker, so it works while the consumer is down.

use std::thread;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde::Serialize;
use tokio::sync::oneshot;

/// For each request to the broker. A status page must answer even when Kafka does not.
const TIMEOUT: Duration = Duration::from_secs(3);

/// How far a consumer is behind in one topic.
#[derive(Clone, Debug, Serialize)]
pub struct Lag {
    /// The topic.
    pub topic: String,
    /// How many records it has yet to handle or park.
    pub events: i64,
    /// Whether Kafka has deleted old records, so that a new consumer would not see them all.
    pub trimmed: bool,
    #[serde(skip)]
    partitions: Vec<Offsets>,
}

#[derive(Clone, Debug)]
struct Offsets {
    first: i64,
    next: i64,
    end: i64,
}

impl Lag {
    /// Whether the consumer has read all that the topic held when `earlier` was measured.
    /// Use this to wait for a busy topic, where `events` may never be zero.
    pub fn has_caught_up_with(&self, earlier: &Self) -> bool {
        self.partitions.iter().zip(&earlier.partitions).all(|(now, then)| now.next >= then.end)
    }
}

/// The lag of the consumer called `group` on each of `topics`. A topic that does not exist yet has none.
pub async fn lag(kafka: &ClientConfig, group: &str, topics: &[impl AsRef<str>]) -> KafkaResult<Vec<Lag>> {
    // It never subscribes, so it reads the group's offsets without joining the group.
    let consumer: BaseConsumer =
        kafka.clone().set("group.id", group).set("enable.auto.commit", "false").create()?;
    let topics: Vec<String> = topics.iter().map(|topic| topic.as_ref().to_owned()).collect();
    let (answer, answered) = oneshot::channel();
    // These calls block, and so does dropping the consumer, which the caller need not wait for.
    thread::spawn(move || drop(answer.send(measure(&consumer, topics))));
    answered.await.unwrap_or(Err(KafkaError::Canceled))
}

fn measure(consumer: &BaseConsumer, topics: Vec<String>) -> KafkaResult<Vec<Lag>> {
    let mut partitions = TopicPartitionList::new();
    for topic in consumer.fetch_metadata(None, TIMEOUT)?.topics() {
        if topics.iter().any(|name| name == topic.name()) && !topic.partitions().is_empty() {
            partitions.add_partition_range(topic.name(), 0, topic.partitions().len() as i32 - 1);
        }
    }
    let [first, committed, end] = if partitions.count() == 0 {
        Default::default()
    } else {
        // Kafka takes "the beginning" and "the end" in place of a time.
        let at = |time| {
            let mut partitions = partitions.clone();
            partitions.set_all_offsets(time)?;
            consumer.offsets_for_times(partitions, TIMEOUT)
        };
        [at(Offset::Beginning)?, consumer.committed_offsets(partitions.clone(), TIMEOUT)?, at(Offset::End)?]
    };

    let lag = |topic: String| {
        let (first, committed, end) =
            (offsets(&first, &topic)?, offsets(&committed, &topic)?, offsets(&end, &topic)?);
        let partitions: Vec<_> = (first.into_iter().zip(committed).zip(end))
            .map(|((first, committed), end)| Offsets { first, next: committed.max(first), end })
            .collect();
        let events = partitions.iter().map(|offsets| (offsets.end - offsets.next).max(0)).sum();
        Ok(Lag { topic, events, trimmed: partitions.iter().any(|offsets| offsets.first > 0), partitions })
    };
    topics.into_iter().map(lag).collect()
}

/// A topic's offsets in the order of its partitions, with zero where there is none.
fn offsets(list: &TopicPartitionList, topic: &str) -> KafkaResult<Vec<i64>> {
    let mut elements = list.elements_for_topic(topic);
    elements.sort_by_key(|element| element.partition());
    elements
        .iter()
        .map(|element| element.error().map(|()| element.offset().to_raw().unwrap_or(0).max(0)))
        .collect()
}
