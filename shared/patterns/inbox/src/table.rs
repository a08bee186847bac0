//! The inbox table as a whole: its migrations, its locks, its counts and its pruning.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::migrate::{MigrateError, Migrator};
use worker::Found;

use crate::Tx;
use crate::record::Partition;

/// A replica that freezes in a transaction loses its lock after this, about when its partitions move.
const FROZEN_AFTER: &str = "5s";

/// Rows deleted by one statement, which must end well within a statement timeout.
const DELETE_BATCH: i64 = 10_000;

/// Creates or updates the inbox's tables. Call it at start, beside your own migrations.
pub async fn migrate(pool: &PgPool) -> Result<(), MigrateError> {
    pg::migrator::run(pool, migrations()).await
}

/// The migrations that [`migrate`] applies, for those who apply them in another way.
pub fn migrations() -> Migrator {
    pg::migrator::recorded_in("_inbox_migrations", sqlx::migrate!())
}

/// Opens a transaction with the lock on one partition of a consumer. Only its holder may change that partition's rows.
pub(crate) async fn lock(pool: &PgPool, consumer: &str, partition: &Partition) -> sqlx::Result<Tx> {
    let mut tx = pool.begin().await?;
    sqlx::query(
        "select set_config('idle_in_transaction_session_timeout', $4, true),
                pg_advisory_xact_lock(hashtextextended('inbox ' || $1 || ' ' || $2, $3))",
    )
    .bind(consumer)
    .bind(&partition.topic)
    .bind(i64::from(partition.number))
    .bind(FROZEN_AFTER)
    .execute(&mut *tx)
    .await?;
    Ok(tx)
}

/// The events that have been read but have not taken effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, sqlx::FromRow)]
pub struct Backlog {
    /// Those that wait for a retry, or behind another event of their key.
    pub parked: i64,
    /// Those that wait for a person.
    pub dead: i64,
}

/// Counts the backlog of all consumers in this database.
pub async fn backlog(pool: &PgPool) -> sqlx::Result<Backlog> {
    sqlx::query_as(
        "select count(*) filter (where state = 'parked') as parked, count(*) filter (where state = 'dead') as dead
         from inbox_lines",
    )
    .fetch_one(pool)
    .await
}

/// The state of one event in one consumer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::FromRow)]
pub struct EventStatus {
    /// The inbox's name.
    pub consumer: String,
    /// The envelope's id.
    pub event_id: String,
    /// `done`, `parked`, `dead` or `discarded`.
    pub state: String,
}

/// The state of these events in each consumer in this database. An event that no consumer has read is left out.
pub async fn outcomes(pool: &PgPool, ids: &[String]) -> sqlx::Result<Vec<EventStatus>> {
    sqlx::query_as("select consumer, event_id, state from inbox where event_id = any($1) order by 2, 1")
        .bind(ids)
        .fetch_all(pool)
        .await
}

/// Deletes every row of a consumer that has stopped for good, its dead letters too.
pub async fn forget(pool: &PgPool, consumer: &str) -> sqlx::Result<()> {
    let delete =
        "delete from inbox where ctid = any(array(select ctid from inbox where consumer = $1 limit $2))";
    while sqlx::query(delete).bind(consumer).bind(DELETE_BATCH).execute(pool).await?.rows_affected() > 0 {}
    sqlx::query("delete from inbox_positions where consumer = $1")
        .bind(consumer)
        .execute(pool)
        .await
        .map(drop)
}

/// Deletes a batch of the rows of events that were finished more than `age` ago.
pub(crate) async fn prune(pool: &PgPool, consumer: &str, age: Duration) -> sqlx::Result<Found> {
    let delete = sqlx::query(
        "delete from inbox where ctid = any(array(
             select ctid from inbox
             where consumer = $1 and state in ('done', 'discarded') and changed_at < now() - $2 * interval '1 second'
             limit $3))",
    );
    let deleted = delete.bind(consumer).bind(age.as_secs_f64()).bind(DELETE_BATCH).execute(pool).await?;
    Ok(if deleted.rows_affected() > 0 { Found::More } else { Found::Nothing })
}
