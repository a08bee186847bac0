//! How to reach Kafka, and how topics are created there.

pub mod retention;

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{ConstantBuilder, Retryable};
use clap::Args;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::BaseProducer;
use rdkafka::types::RDKafkaErrorCode::TopicAlreadyExists;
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

/// Creates those of `topics` that are missing, and keeps trying until Kafka answers.
pub async fn create_topics(
    kafka: ClientConfig,
    topics: Vec<&str>,
    settings: TopicSettings,
    retention: Option<Duration>,
) {
    let replicas = settings.replicas.unwrap_or(BROKERS_DEFAULT);
    let mut configs = retention::topic_settings(retention);
    if replicas >= 3 {
        // By default a leader whose followers lag acknowledges alone, and the event is lost with that one broker.
        configs.push(("min.insync.replicas", (replicas / 2 + 1).to_string()));
    }
    let describe = |name| {
        let topic = NewTopic::new(name, settings.partitions.get().into(), TopicReplication::Fixed(replicas));
        configs.iter().fold(topic, |topic, (config, value)| topic.set(config, value))
    };
    // Kafka refuses a request that names a topic twice.
    let topics: Vec<_> = BTreeSet::from_iter(topics).into_iter().map(describe).collect();
    let create = || async {
        let admin: AdminClient<DefaultClientContext> = kafka.create()?;
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(10)));
        let outcomes = admin.create_topics(&topics, &options).await?;
        match outcomes.into_iter().filter_map(Result::err).find(|(_, code)| *code != TopicAlreadyExists) {
            Some((topic, code)) => Err(anyhow!("{topic}: {code}")),
            None => Ok(()),
        }
    };
    let until_done = create.retry(ConstantBuilder::new().without_max_times());
    let _: Result<()> = until_done.notify(|error, _| info!(%error, "waiting to create the topics")).await;
}
