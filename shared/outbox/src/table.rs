//! The outbox table: making it, and seeing what waits in it.

use serde::{Deserialize, Serialize};
use sqlx::{Connection, FromRow, PgPool};

use crate::{Error, slot};

/// Creates or upgrades the table. Call it at every start, beside your own migrations.
pub async fn migrate(pool: &PgPool) -> Result<(), Error> {
    let mut migrator = sqlx::migrate!();
    migrator.dangerous_set_table_name("_outbox_migrations");
    // During a rolling upgrade, the older version must still start.
    migrator.set_ignore_missing(true);
    // The migrator keeps its lock after an error, so this connection must not go back to the pool.
    let mut connection = pool.acquire().await?.detach();
    migrator.run_direct(None, &mut connection, false).await.map_err(sqlx::Error::from)?;
    Ok(connection.close().await?)
}

/// What is committed but not yet known to be in Kafka.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromRow)]
pub struct Backlog {
    /// How many events wait.
    pub depth: i64,
    /// How long ago the oldest was published, or 0 if none waits.
    pub oldest_seconds: f64,
    /// How much of the write-ahead log the relay has yet to read, while it holds a replication slot.
    pub slot_lag_bytes: Option<i64>,
}

/// Measures the backlog. It works from any process, whether or not a relay runs.
pub async fn backlog(pool: &PgPool) -> Result<Backlog, Error> {
    let query = sqlx::query_as(
        "select count(*) as depth,
                coalesce(extract(epoch from clock_timestamp() - min(created_at)), 0)::float8 as oldest_seconds,
                (select max(pg_current_wal_lsn() - confirmed_flush_lsn)::int8 from pg_replication_slots
                 where database = current_database() and starts_with(slot_name, $1)) as slot_lag_bytes
         from outbox",
    );
    Ok(query.bind(slot::NAME_PREFIX).fetch_one(pool).await?)
}

/// A row of the table, as a query or the write-ahead log gives it.
#[derive(FromRow)]
pub(crate) struct Row<'a> {
    pub position: i64,
    pub topic: &'a str,
    pub key: &'a str,
    pub payload: &'a str,
}
