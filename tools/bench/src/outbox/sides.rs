//! Starts a relay of ours, or Debezium, as a process of its own.

use std::env;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;
use outbox::Outbox;
use rdkafka::ClientConfig;
use servers::{Process, Signals};
use sqlx::PgPool;
use testkit::{Database, Kafka, Postgres};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::samples::SOURCE;
use crate::frame::Bench;
use crate::process::free_address;

const DEBEZIUM_VERSION: &str = "3.7.1.Final";
const DEBEZIUM_SETTINGS: [(&str, &str); 3] = [
    ("worker.properties", include_str!("../../debezium/worker.properties")),
    ("connector.properties", include_str!("../../debezium/connector.properties")),
    ("log4j2.properties", include_str!("../../debezium/log4j2.properties")),
];
/// The heap and the collector that Kafka Connect's own start script gives it.
const CONNECT_JVM: [&str; 5] = [
    "-Xms256m",
    "-Xmx2g",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Side {
    Polling,
    Cdc,
    #[value(skip)]
    Debezium,
}

/// A server of its own, with an outbox table.
pub async fn database() -> Result<(Postgres, Database)> {
    let postgres = Postgres::private(&["max_wal_size=4GB"]).await;
    let db = postgres.database().await;
    outbox::migrate(&db.pool).await?;
    Ok((postgres, db))
}

impl Side {
    /// Returns once it leads, or once it has its slot.
    pub async fn start(self, bench: &Bench, db: &Database, kafka: &Kafka) -> Result<Process> {
        let mut command = match self.to_possible_value() {
            Some(ours) => {
                let mut command = Command::new(env::current_exe()?);
                command.args(["--relay", ours.get_name()]).env("DATABASE_URL", &db.url);
                command
            }
            None => debezium(bench, &db.url.parse()?).await?,
        };
        command.env("KAFKA", kafka.hosts());
        let name = format!("{self:?}").to_lowercase();
        let log = bench.folder.join(format!("{name}.log"));
        let mut process = Process::spawn(&name, command, &log, Signals::default())?;
        let ready = match self {
            Self::Polling => "select from pg_locks where locktype = 'advisory'",
            Self::Cdc | Self::Debezium => "select from pg_stat_replication where state = 'streaming'",
        };
        process.wait_until(|| async { sqlx::query(ready).fetch_one(&db.pool).await.is_ok() }).await?;
        Ok(process)
    }
}

async fn debezium(bench: &Bench, database: &Url) -> Result<Command> {
    let pom = include_str!("../../debezium/pom.xml").replace("${debezium.version}", DEBEZIUM_VERSION);
    let jars = servers::jars(&format!("debezium-{DEBEZIUM_VERSION}"), &pom).await?;
    // Connect keeps its offsets here, and those of another database would mislead it.
    let folder = bench.folder.join(database.path().trim_start_matches('/'));
    fs::create_dir(&folder)?;
    for (name, settings) in DEBEZIUM_SETTINGS {
        fs::write(folder.join(name), settings)?;
    }
    let mut command = Command::new(servers::java()?);
    command
        .args(CONNECT_JVM)
        .args(["-Dlog4j2.configurationFile=log4j2.properties", "-cp"])
        .arg(jars.join("*"))
        .args(["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties", "connector.properties"])
        .current_dir(folder)
        .env("REST_PORT", free_address()?.port().to_string())
        .env("PGHOST", database.host_str().unwrap_or_default())
        .env("PGPORT", database.port().context("the database has no port")?.to_string())
        .env("PGUSER", database.username())
        .env("PGPASSWORD", database.password().unwrap_or_default())
        .env("PGDATABASE", database.path().trim_start_matches('/'));
    Ok(command)
}

/// What `--relay` runs: a process that does nothing else, so that its memory is the relay's.
pub async fn relay(side: Side) -> Result<()> {
    let url = env::var("DATABASE_URL")?;
    let mut kafka = ClientConfig::new();
    kafka.set("bootstrap.servers", env::var("KAFKA")?);
    let mut relay = Outbox::new(SOURCE).relay(&PgPool::connect(&url).await?, &kafka);
    if side == Side::Cdc {
        relay = relay.with_cdc(&url).await?;
    }
    // As in a service, it is a task among the runtime's threads.
    Ok(tokio::spawn(async move { relay.run(CancellationToken::new()).await }).await?)
}
