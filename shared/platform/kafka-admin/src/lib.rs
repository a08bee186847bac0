//! How to reach Kafka, and the topics that must exist there.

use std::env;
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Context, anyhow};
use backon::{ConstantBuilder, Retryable};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode::TopicAlreadyExists;
use tracing::info;

use crate::{retention, settings};

const PREFIX: &str = "PYMUSIC_KAFKA_";
const DEFAULT_PARTITIONS: i32 = 4;
/// Takes the broker's `default.replication.factor`.
const BROKERS_DEFAULT: i32 = -1;

/// The brokers, and any librdkafka setting: `PYMUSIC_KAFKA_SASL_USERNAME` sets `sasl.username`.
pub(crate) fn from_env() -> anyhow::Result<ClientConfig> {
    // Left to librdkafka, OpenSSL would free its state at exit, under any thread that is still speaking TLS.
    openssl_sys::init();
    let mut kafka = ClientConfig::new();
    kafka.set("bootstrap.servers", settings::required::<String>("PYMUSIC_KAFKA")?);
    // The default grows to ten seconds, which would be added to every outage.
    kafka.set("reconnect.backoff.max.ms", "1000");
    for (name, _) in env::vars() {
        let name = name.strip_suffix("_FILE").unwrap_or(&name);
        if name.starts_with(PREFIX)
            && let Some(value) = settings::optional::<String>(name)?
        {
            kafka.set(name.trim_start_matches(PREFIX).to_lowercase().replace('_', "."), value);
            kafka.create_native_config().map_err(|_| anyhow!("{name} is not a valid librdkafka setting"))?;
        }
    }
    Ok(kafka)
}

/// Checks the settings now. The future waits for Kafka, so that a service can start and take writes without it.
pub(crate) fn create_topics(kafka: &ClientConfig) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let partitions = settings::optional::<NonZeroU16>("PYMUSIC_TOPIC_PARTITIONS")?
        .map_or(DEFAULT_PARTITIONS, |count| count.get().into());
    let copies = settings::optional("PYMUSIC_TOPIC_REPLICAS")?.unwrap_or(BROKERS_DEFAULT);
    let mut topic_settings = retention::topic_settings(retention::from_env()?);
    if copies >= 3 {
        // By default a leader whose followers lag acknowledges alone, and the event is lost with that one broker.
        topic_settings.push(("min.insync.replicas", (copies / 2 + 1).to_string()));
    }
    let admin: AdminClient<DefaultClientContext> = kafka.create().context("PYMUSIC_KAFKA_* is not valid")?;

    Ok(async move {
        let topics = contracts::topics::ALL.map(|name| {
            let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(copies));
            topic_settings.iter().fold(topic, |topic, (setting, value)| topic.set(setting, value))
        });
        let create = || async {
            let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(10)));
            let outcomes = admin.create_topics(&topics, &options).await?;
            match outcomes.into_iter().filter_map(Result::err).find(|(_, code)| *code != TopicAlreadyExists) {
                Some((topic, code)) => Err(anyhow!("{topic}: {code}")),
                None => Ok(()),
            }
        };
        let until_done = create.retry(ConstantBuilder::new().without_max_times());
        let _: anyhow::Result<()> =
            until_done.notify(|error, _| info!(%error, "waiting to create the topics")).await;
    })
}
