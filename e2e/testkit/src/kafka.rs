//! A Kafka broker, and a plain way to fill and read its topics.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use servers::{Broker, Process};
use tokio::sync::{Mutex, OnceCell};

use crate::{Scratch, WAIT_TIMEOUT, eventually};

/// For one request to the broker. [`records`] starts over if one times out.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// A handle on one broker, which stops when the last clone is dropped.
#[derive(Clone)]
pub struct Kafka(Arc<Node>);

struct Node {
    process: Mutex<Option<Process>>,
    server: servers::Kafka,
    _scratch: Scratch,
}

impl Kafka {
    /// The broker that the whole test binary shares. Give each test topics and groups of its own.
    pub async fn shared() -> Self {
        static SHARED: OnceCell<Kafka> = OnceCell::const_new();
        SHARED.get_or_init(Self::private).await.clone()
    }

    /// A broker for one test to break.
    pub async fn private() -> Self {
        let scratch = Scratch::new();
        let (dir, log, port) =
            (scratch.path().join("kafka"), scratch.path().join("kafka.log"), scratch.base_port());
        let server =
            servers::Kafka::prepare(vec![Broker { dir, log, port, controller_port: port + 1 }]).await;
        let server = server.expect("Kafka is set up");
        let kafka = Self(Arc::new(Node { process: Mutex::default(), server, _scratch: scratch }));
        kafka.start().await;
        kafka
    }

    /// The broker, as `bootstrap.servers` takes it.
    pub fn hosts(&self) -> String {
        self.0.server.hosts()
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.hosts()).set("reconnect.backoff.max.ms", "500");
        config
    }

    /// Creates a topic unless it exists, and waits until every partition is served.
    pub async fn create_topic(&self, name: &str, partitions: i32) {
        let admin: AdminClient<_> = self.config().create().expect("an admin client");
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        let options = AdminOptions::new().request_timeout(Some(WAIT_TIMEOUT));
        for outcome in admin.create_topics([&topic], &options).await.expect("Kafka answers") {
            assert!(matches!(outcome, Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists))), "{outcome:?}");
        }
        self.records(name).await;
    }

    /// Deletes a topic with all its records, and makes it again.
    pub async fn recreate_topic(&self, name: &str, partitions: i32) {
        let admin: AdminClient<_> = self.config().create().expect("an admin client");
        let options = AdminOptions::new().request_timeout(Some(WAIT_TIMEOUT));
        admin.delete_topics(&[name], &options).await.expect("Kafka answers").remove(0).expect("a topic");
        self.create_topic(name, partitions).await;
    }

    /// Every record that the topic holds now, partition by partition, each in its order.
    pub async fn records(&self, topic: &str) -> Vec<OwnedMessage> {
        records(&self.config(), topic).await
    }

    /// Starts it on the same data and port, and waits until it is ready.
    pub async fn start(&self) {
        let mut running = self.0.process.lock().await;
        if running.is_none() {
            let process = running.insert(self.0.server.spawn(0).expect("Kafka starts"));
            process.wait_until(|| self.0.server.is_ready(0)).await.expect("Kafka gets ready");
        }
    }

    /// SIGKILL.
    pub async fn kill(&self) {
        self.0.process.lock().await.take();
    }

    /// SIGSTOP.
    pub async fn pause(&self) {
        self.0.process.lock().await.as_mut().expect("Kafka runs").pause();
    }

    /// SIGCONT.
    pub async fn resume(&self) {
        self.0.process.lock().await.as_mut().expect("Kafka runs").resume();
    }
}

/// [`Kafka::records`], for any cluster.
pub async fn records(kafka: &ClientConfig, topic: &str) -> Vec<OwnedMessage> {
    let read = || {
        let (config, topic) = (kafka.clone(), topic.to_owned());
        async { tokio::task::spawn_blocking(move || read_topic(config, &topic)).await.expect("no panic") }
    };
    eventually(read, Result::is_ok).await.expect("only a success is accepted")
}

fn read_topic(mut config: ClientConfig, topic: &str) -> KafkaResult<Vec<OwnedMessage>> {
    // librdkafka requires a `group.id`, although this consumer joins no group.
    config.set("group.id", "testkit").set("enable.auto.commit", "false");
    let consumer: BaseConsumer = config.set("fetch.wait.max.ms", "10").create()?;
    let metadata = consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT)?;
    let partitions = metadata.topics().first().map(|topic| topic.partitions()).unwrap_or_default();
    if partitions.is_empty() {
        return Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopic));
    }

    let (mut assignment, mut ends) = (TopicPartitionList::new(), HashMap::new());
    for partition in partitions {
        let (first, end) = consumer.fetch_watermarks(topic, partition.id(), REQUEST_TIMEOUT)?;
        if first < end {
            assignment.add_partition_offset(topic, partition.id(), Offset::Offset(first))?;
            ends.insert(partition.id(), end);
        }
    }
    consumer.assign(&assignment)?;

    let mut records = Vec::new();
    while !ends.is_empty() {
        let timed_out = KafkaError::MessageConsumption(RDKafkaErrorCode::OperationTimedOut);
        let record = consumer.poll(REQUEST_TIMEOUT).ok_or(timed_out)??.detach();
        if ends.get(&record.partition()).is_some_and(|end| record.offset() + 1 >= *end) {
            ends.remove(&record.partition());
        }
        records.push(record);
    }
    records.sort_by_key(|record| (record.partition(), record.offset()));
    Ok(records)
}
