//! The run's own calls to Kafka. Each client is kept, because connecting costs more than a call.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use contracts::operations::Flows;
use e2e::{System, eventually};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaErrorCode::LeaderNotAvailable;
use rdkafka::{Offset, TopicPartitionList};
use tokio::task::spawn_blocking;

use crate::calls::retry;

/// Short, so that a call which went to a dead broker adds little to the measured recovery time.
const TIMEOUT: Duration = Duration::from_secs(2);

/// A consumer group, seen from outside: the client has the group's name, and never joins it.
pub struct ConsumerGroup {
    pub service: &'static str,
    pub name: String,
    pub topics: Vec<&'static str>,
    client: Arc<BaseConsumer>,
}

/// Every consumer, as the running services have registered it.
pub async fn groups(system: &System) -> Vec<ConsumerGroup> {
    let (catalogue, mut groups) = (contracts::events::catalogue(), Vec::new());
    let services = system::services().iter().filter(|service| service.kafka && service.database);
    for service in services.map(|service| service.name) {
        let ask = || async { serde_json::from_value(system.internal(service).get("/flows").await.json()) };
        // Musician starts its consumers in the background. The other services register theirs before they listen.
        let is_complete = |flows: &Flows| service != "musician" || !flows.consumers.is_empty();
        let flows = eventually(ask, |flows| flows.as_ref().is_ok_and(is_complete));
        for (group, types) in flows.await.expect("only a success is accepted").consumers {
            let read =
                catalogue.iter().filter(|contract| types.iter().any(|name| name == contract.event_type));
            let topics = Vec::from_iter(BTreeSet::from_iter(read.map(|contract| contract.topic)));
            let mut settings = system.kafka();
            settings
                .set("group.id", &group)
                .set("enable.auto.commit", "false")
                .set("reconnect.backoff.max.ms", "500");
            let client = Arc::new(settings.create().expect("a client"));
            groups.push(ConsumerGroup { service, name: group, topics, client });
        }
    }
    groups
}

impl ConsumerGroup {
    /// Returns once the group has read all that its topics hold now.
    pub async fn catch_up(&self) {
        let topics = self.topics.clone();
        // With `Offset::End` in place of a timestamp, this returns each partition's end offset.
        let ends = move |client: &BaseConsumer| {
            without_errors(client.offsets_for_times(partitions(client, &topics, Offset::End)?, TIMEOUT)?)
        };
        let ends = self.call_until_ok(ends).await;
        retry(&format!("consumer {}", self.name), async || self.has_reached(&ends).await).await
    }

    async fn has_reached(&self, ends: &TopicPartitionList) -> Result<(), String> {
        let mut asked = ends.clone();
        asked.set_all_offsets(Offset::Invalid).expect("a valid offset");
        let read = self.blocking(|client| without_errors(client.committed_offsets(asked, TIMEOUT)?));
        let read = read.await.map_err(|error| error.to_string())?.to_topic_map();
        // A group that has committed nothing has a negative offset.
        let number = |offset: &Offset| offset.to_raw().unwrap_or(0).max(0);
        match ends.to_topic_map().into_iter().find(|(partition, end)| number(&read[partition]) < number(end))
        {
            Some(((topic, partition), _)) => Err(format!("behind in partition {partition} of {topic}")),
            None => Ok(()),
        }
    }

    /// Sets the group's offsets in a topic back to zero. Kafka allows that once the group has no members.
    pub async fn rewind(&self, topic: &'static str) {
        self.call_until_ok(move |client| {
            client.commit(&partitions(client, &[topic], Offset::Offset(0))?, CommitMode::Sync)
        })
        .await
    }

    /// The process that leads a topic's first partition. The group need not read that topic.
    pub async fn leader_of(&self, topic: &'static str) -> String {
        format!("kafka.{}", self.call_until_ok(move |client| leaders(client, topic)).await[0])
    }

    async fn call_until_ok<T: Send + 'static>(
        &self,
        call: impl Fn(&BaseConsumer) -> KafkaResult<T> + Clone + Send + 'static,
    ) -> T {
        retry("a call to Kafka", async || self.blocking(call.clone()).await).await
    }

    /// The client blocks, so it gets a thread.
    async fn blocking<T: Send + 'static>(&self, call: impl FnOnce(&BaseConsumer) -> T + Send + 'static) -> T {
        let client = self.client.clone();
        let answer = spawn_blocking(move || {
            // The client queues an error for each lost connection, and only polling empties that queue.
            while client.poll(Duration::ZERO).is_some() {}
            call(&client)
        });
        answer.await.expect("no panic")
    }
}

fn partitions(client: &BaseConsumer, topics: &[&str], offset: Offset) -> KafkaResult<TopicPartitionList> {
    let mut all = TopicPartitionList::new();
    for topic in topics {
        all.add_partition_range(topic, 0, leaders(client, topic)?.len() as i32 - 1);
    }
    all.set_all_offsets(offset).map(|()| all)
}

fn without_errors(list: TopicPartitionList) -> KafkaResult<TopicPartitionList> {
    list.elements().iter().try_for_each(|partition| partition.error())?;
    Ok(list)
}

fn leaders(client: &BaseConsumer, topic: &str) -> KafkaResult<Vec<i32>> {
    let metadata = client.fetch_metadata(Some(topic), TIMEOUT)?;
    let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
    let leaders = Vec::from_iter(partitions.map(|partition| partition.leader()));
    let all_led = !leaders.is_empty() && leaders.iter().all(|leader| *leader > 0);
    all_led.then_some(leaders).ok_or(KafkaError::MetadataFetch(LeaderNotAvailable))
}
