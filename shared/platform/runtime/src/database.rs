//! A service's own database: waits for it, migrates it, and opens the pool.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Context;
use backon::{ConstantBuilder, Retryable};
pub use pg::Tx;
use sqlx::migrate::Migrator;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool};
use tracing::info;

use crate::settings;

const DEFAULT_CONNECTIONS: u32 = 12;
/// Under the gateway's timeout, so that an overloaded service answers 503 itself.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection that has rested this long may have died unseen. A busy one needs no ping.
const PING_AFTER: Duration = Duration::from_secs(1);
/// Each connection is a PostgreSQL process, so a burst must not leave them all behind.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const SESSION: [(&str, &str); 4] = [
    ("statement_timeout", "30s"),
    // Under the gateway's timeout, so that a request which waits for a lock is told why.
    ("lock_timeout", "8s"),
    // Frees the locks of a frozen replica.
    ("idle_in_transaction_session_timeout", "10s"),
    // Compiling pays off for long reports, and only delays short queries.
    ("jit", "off"),
];

pub(crate) async fn open(service: &str, mut migrations: Migrator) -> anyhow::Result<PgPool> {
    let options = settings::required::<PgConnectOptions>("DATABASE_URL")?.application_name(service);
    let connections = settings::optional("PYMUSIC_DATABASE_CONNECTIONS")?;

    // Migrations get a connection of their own, with no timeouts. Closing it frees their lock, even after an error.
    let mut connection = (|| PgConnection::connect_with(&options))
        .retry(ConstantBuilder::new().with_delay(Duration::from_millis(500)).without_max_times())
        .when(pg::is_database_outage)
        .notify(|error, _| info!(%error, "waiting for the database"))
        .await
        .context("DATABASE_URL: cannot connect")?;
    // During a rolling upgrade, an old replica may start on a database that a new one has migrated.
    migrations.set_ignore_missing(true);
    migrations.run_direct(None, &mut connection, false).await.context("cannot migrate the database")?;
    connection.close().await?;

    Ok(PgPoolOptions::new()
        .max_connections(connections.map_or(DEFAULT_CONNECTIONS, NonZeroU32::get))
        .acquire_timeout(ACQUIRE_TIMEOUT)
        .idle_timeout(IDLE_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(|connection, about| {
            Box::pin(async move { Ok(about.idle_for < PING_AFTER || connection.ping().await.is_ok()) })
        })
        .connect_lazy_with(options.options(SESSION)))
}
