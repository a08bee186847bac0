//! Runs the parcel service on the user's own PostgreSQL and Kafka.

use std::env;

use anyhow::Context;
use events::Event;
use parcels::ParcelSent;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode::TopicAlreadyExists;
use sqlx::postgres::PgConnectOptions;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// With these, a statement that hangs frees its partition, and a long wait for a lock counts as an outage and not
/// against the event. The lock's timeout must be the shorter one.
const TIMEOUTS: [(&str, &str); 2] = [("statement_timeout", "20s"), ("lock_timeout", "8s")];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let database: PgConnectOptions = env::var("DATABASE_URL").context("DATABASE_URL")?.parse()?;
    let db = sqlx::PgPool::connect_with(database.options(TIMEOUTS)).await?;
    let mut kafka = ClientConfig::new();
    kafka.set("bootstrap.servers", env::var("KAFKA").context("KAFKA")?);
    create_topic(&kafka).await?;

    let address = env::var("LISTEN").unwrap_or("127.0.0.1:3000".to_owned());
    let listener = tokio::net::TcpListener::bind(&address).await.context(address)?;
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move { signal.recv().await.inspect(|()| stop.cancel()) });
    }
    parcels::run(listener, db, kafka, stop).await
}

/// Neither the outbox nor the inbox makes topics: how many partitions and copies they need is your choice.
async fn create_topic(kafka: &ClientConfig) -> anyhow::Result<()> {
    const BROKERS_DEFAULT: TopicReplication = TopicReplication::Fixed(-1);
    let admin: AdminClient<_> = kafka.create()?;
    let topic = NewTopic::new(ParcelSent::TOPIC, 3, BROKERS_DEFAULT);
    match admin.create_topics([&topic], &AdminOptions::new()).await?.pop() {
        Some(Err((topic, error))) if error != TopicAlreadyExists => {
            anyhow::bail!("cannot create {topic}: {error}")
        }
        _ => Ok(()),
    }
}
