//! The outbox's tables: making them, seeing what waits, and pruning the journal.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::migrate::Migrator;
use sqlx::{FromRow, PgPool};

use crate::Error;

/// How the name of a CDC relay's slot begins. It must be unique on the whole server, so a random part follows.
pub(crate) const SLOT_PREFIX: &str = "outbox_";
/// Rows deleted by one statement, which must end well within a statement timeout.
const DELETE_BATCH: i64 = 10_000;

/// Creates or upgrades the tables. Call it at every start, beside your own migrations.
pub async fn migrate(pool: &PgPool) -> Result<(), Error> {
    Ok(pg::migrator::run(pool, migrations()).await.map_err(sqlx::Error::from)?)
}

/// The migrations that [`migrate`] applies, for those who apply them in another way.
pub fn migrations() -> Migrator {
    pg::migrator::recorded_in("_outbox_migrations", sqlx::migrate!())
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
    Ok(query.bind(SLOT_PREFIX).fetch_one(pool).await?)
}

/// Deletes the journal's entries that are older than `age`.
pub async fn prune_journal(pool: &PgPool, age: Duration) -> Result<(), Error> {
    let delete = || {
        let old = sqlx::query(
            "delete from outbox_journal where ctid = any(array(
                 select ctid from outbox_journal where published_at < now() - $1 * interval '1 second' limit $2))",
        );
        old.bind(age.as_secs_f64()).bind(DELETE_BATCH).execute(pool)
    };
    while delete().await?.rows_affected() > 0 {}
    Ok(())
}

/// A row of the table, as a query or the write-ahead log gives it.
#[derive(FromRow)]
pub(crate) struct Row {
    pub position: i64,
    pub topic: String,
    pub key: String,
    pub payload: String,
}
