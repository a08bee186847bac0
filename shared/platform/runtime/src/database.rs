//! A service's own database: waits for it, migrates it, and opens the pool.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Context;
use backon::{ConstantBuilder, Retryable};
use clap::Args;
use sqlx::migrate::Migrator;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool};
use tracing::info;

use crate::Service;

/// The longest wait for a connection. It is under the proxies' timeouts, so an overloaded service answers 503 itself.
pub const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest wait for a lock. It is under the proxies' timeouts too, so the client is told why it waited.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(7);
/// A connection that has rested this long may have died unseen. A busy one needs no ping.
const PING_AFTER: Duration = Duration::from_secs(1);
/// Each connection is a PostgreSQL process, so a burst must not leave them all behind.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const PRUNE_KEYS_EVERY: Duration = Duration::from_mins(10);

#[derive(Args)]
pub struct DatabaseSettings {
    #[arg(env = "DATABASE_URL", value_parser = checked_url)]
    pub(crate) database_url: String,
    #[arg(env = "PYMUSIC_DATABASE_CONNECTIONS", default_value = "12")]
    connections: NonZeroU32,
}

impl Service {
    /// Tells [`Service::database`] where the database is.
    pub fn with_database(mut self, settings: DatabaseSettings) -> Self {
        self.database = Some(settings);
        self
    }

    /// Waits for the service's database, and migrates it.
    pub async fn database(&mut self, migrations: Migrator) -> anyhow::Result<PgPool> {
        let stop = self.stopping();
        let opened = stop.run_until_cancelled(open(self.name, self.database_settings()?, migrations)).await;
        let db = opened.context("stopped while waiting for the database")??;
        self.operator(facts::common_routes(&db));
        Ok(db)
    }

    /// Creates the table of idempotency keys. With a retention, each key is forgotten that long after its outcome.
    pub async fn idempotency_keys(&mut self, db: &PgPool) -> anyhow::Result<()> {
        idempotency::migrate(db).await?;
        if let Some(age) = self.retention() {
            let prune = move |db| async move { idempotency::prune(&db, age).await.map(drop) };
            self.every("prune-keys", PRUNE_KEYS_EVERY, db.clone(), prune);
        }
        Ok(())
    }

    pub(crate) fn database_settings(&self) -> anyhow::Result<&DatabaseSettings> {
        self.database.as_ref().context("this service was not given a database")
    }
}

async fn open(service: &str, settings: &DatabaseSettings, migrations: Migrator) -> anyhow::Result<PgPool> {
    let options = settings.database_url.parse::<PgConnectOptions>()?.application_name(service).options([
        ("statement_timeout", "30s"),
        ("lock_timeout", &LOCK_TIMEOUT.as_millis().to_string()),
        // Frees the locks of a frozen replica.
        ("idle_in_transaction_session_timeout", "10s"),
        // Compiling pays off for long reports, and only delays short queries.
        ("jit", "off"),
    ]);

    // A connection of its own, since a pool would hide the reason for a failure behind its timeout.
    let first = (|| PgConnection::connect_with(&options))
        .retry(ConstantBuilder::new().with_delay(Duration::from_millis(500)).without_max_times())
        .when(pg::is_database_outage)
        .notify(|error, _| info!(%error, "waiting for the database"));
    first.await.context("DATABASE_URL: cannot connect")?.close().await?;

    let pool = PgPoolOptions::new()
        .max_connections(settings.connections.get())
        .acquire_timeout(ACQUIRE_TIMEOUT)
        .idle_timeout(IDLE_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(|connection, about| {
            Box::pin(async move { Ok(about.idle_for < PING_AFTER || connection.ping().await.is_ok()) })
        })
        .connect_lazy_with(options);
    pg::migrator::run(&pool, migrations).await.context("cannot migrate the database")?;
    Ok(pool)
}

/// The URL stays text, because the CDC relay's client parses it for itself.
fn checked_url(url: &str) -> sqlx::Result<String> {
    url.parse::<PgConnectOptions>().map(|_| url.to_owned())
}
