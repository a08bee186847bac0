//! Runs the parcel service on the user's own PostgreSQL and Kafka.

use std::env;

use anyhow::Context;
use events::Event;
use parcels::ParcelSent;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode::TopicAlreadyExists;
use tokio_util::sync::CancellationToken;

const LISTEN: &str = "127.0.0.1:3000";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let db = sqlx::PgPool::connect(&env::var("DATABASE_URL").context("DATABASE_URL")?).await?;
    let mut kafka = ClientConfig::new();
    kafka.set("bootstrap.servers", env::var("KAFKA").context("KAFKA")?);
    create_topic(&kafka).await?;

    let listener = tokio::net::TcpListener::bind(LISTEN).await.context(LISTEN)?;
    let stop = CancellationToken::new();
    let on_interrupt = stop.clone().drop_guard();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| drop(on_interrupt)) });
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
