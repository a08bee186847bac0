//! How to reach Kafka, and how topics are created there.

pub mod retention;

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use backon::{ConstantBuilder, Retryable};
use clap::Args;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::BaseProducer;
use rdkafka::types::RDKafkaErrorCode::TopicAlreadyExists;
use tokio::task::JoinHandle;
use tracing::info;

/// Takes the broker's `default.replication.factor`.
const BROKERS_DEFAULT: i32 = -1;

#[derive(Args, Clone)]
pub struct KafkaSettings {
    #[arg(env = "PYMUSIC_KAFKA")]
    brokers: String,
    #[arg(env = "PYMUSIC_KAFKA_*", value_parser = librdkafka_property)]
    properties: Vec<(String, String)>,
}

#[derive(Args, Clone, Copy)]
pub struct TopicSettings {
    #[arg(env = "PYMUSIC_TOPIC_PARTITIONS", default_value = "4")]
    partitions: NonZeroU16,
    #[arg(env = "PYMUSIC_TOPIC_REPLICAS")]
    replicas: Option<i32>,
}

impl KafkaSettings {
    pub fn client_config(&self) -> Result<ClientConfig> {
        // Left to librdkafka, OpenSSL would free its state at exit, under any thread that is still speaking TLS.
        openssl_sys::init();
        let mut kafka = ClientConfig::new();
        kafka.set("bootstrap.servers", &self.brokers);
        // The default grows to ten seconds, which would be added to every outage.
        kafka.set("reconnect.backoff.max.ms", "1000");
        kafka.extend(self.properties.clone());
        // Some mistakes show only when a client is made, such as SASL with no password.
        kafka.create::<BaseProducer>().context("PYMUSIC_KAFKA_* is not valid")?;
        Ok(kafka)
    }
}

/// `PYMUSIC_KAFKA_SASL_USERNAME=ada` sets `sasl.username`.
fn librdkafka_property(variable: &str) -> Result<(String, String)> {
    let (name, value) = variable.split_once('=').context("it has no value")?;
    let property = name.trim_start_matches("PYMUSIC_KAFKA_").to_lowercase().replace('_', ".");
    let checked = ClientConfig::new().set(&property, value).create_native_config();
    checked.map_err(|_| anyhow!("{name} is not a valid librdkafka setting"))?;
    Ok((property, value.to_owned()))
}

/// A cluster's topics: how to reach them, how to create one, and how long one keeps its events.
#[derive(Clone)]
pub struct Topics {
    pub kafka: ClientConfig,
    pub settings: TopicSettings,
    /// `None` is for ever.
    pub retention: Option<Duration>,
}

impl Topics {
    /// Creates those that are missing. That goes on in the background until Kafka answers, so that a service can
    /// start and take writes while Kafka is down.
    pub fn create(&self, names: Vec<&'static str>) -> JoinHandle<Result<()>> {
        // Kafka refuses a request that names a topic twice.
        let (topics, names) = (self.clone(), BTreeSet::from_iter(names));
        tokio::spawn(async move {
            let creating = (|| topics.create_once(&names)).retry(ConstantBuilder::new().without_max_times());
            creating.notify(|error, _| info!(%error, "waiting to create the topics")).await
        })
    }

    async fn create_once(&self, names: &BTreeSet<&str>) -> Result<()> {
        let partitions = self.settings.partitions.get().into();
        let replicas = self.settings.replicas.unwrap_or(BROKERS_DEFAULT);
        let mut configs = retention::topic_settings(self.retention);
        if replicas >= 3 {
            // By default a leader whose followers lag acknowledges alone, and the event is lost with that one broker.
            configs.push(("min.insync.replicas", (replicas / 2 + 1).to_string()));
        }
        let describe = |name| {
            let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(replicas));
            configs.iter().fold(topic, |topic, (config, value)| topic.set(config, value))
        };
        let topics: Vec<_> = names.iter().copied().map(describe).collect();
        let admin: AdminClient<DefaultClientContext> = self.kafka.create()?;
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(10)));
        for (topic, code) in admin.create_topics(&topics, &options).await?.into_iter().filter_map(Result::err)
        {
            ensure!(code == TopicAlreadyExists, "{topic}: {code}");
        }
        Ok(())
    }
}
