//! Events that a consumer has given up on, and what a person can do about them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use uuid::Uuid;

use crate::record::Partition;
use crate::{queue, table};

/// How many of the events behind a dead letter [`show`] lists. [`DeadLetter::waiting`] counts them all.
const MAX_BEHIND: i64 = 100;

/// A record that could not be decoded, or an event that has used up its attempts.
#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow)]
pub struct DeadLetter {
    /// Its own id. If two consumers fail on one event, there are two dead letters.
    pub id: Uuid,
    /// The inbox that failed.
    pub consumer: String,
    /// The topic that it came from.
    pub topic: String,
    /// Its partition there.
    pub partition: i32,
    /// Its offset in that partition.
    pub offset: i64,
    /// The envelope's source, or the record's topic, partition and offset if it has no envelope.
    pub source: String,
    /// The envelope's id, or a digest of the record if it has no envelope.
    pub event_id: String,
    /// The key whose later events wait for it, if any do.
    pub key: Option<String>,
    /// The error of the last attempt.
    pub reason: String,
    /// How many attempts have failed, not counting outages.
    pub tries: i32,
    /// When it last failed.
    pub failed_at: DateTime<Utc>,
    /// How many events wait behind it.
    pub waiting: i64,
}

/// All that is known of a dead letter.
#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow)]
pub struct Details {
    /// What a list shows.
    #[sqlx(flatten)]
    pub letter: DeadLetter,
    /// The record's value, exactly as it came.
    pub payload: Vec<u8>,
    /// The ids of the first hundred events that wait behind it, in order.
    pub behind: Vec<String>,
}

/// The dead letters of all consumers in this database, newest first, from below the id `after`.
pub async fn list(pool: &PgPool, after: Option<Uuid>, limit: i64) -> sqlx::Result<Vec<DeadLetter>> {
    sqlx::query_as(
        r#"select id, consumer, topic, partition, "offset", source, event_id, key, reason, tries, failed_at, waiting
           from inbox_dead_letters where id < $1 order by id desc limit $2"#,
    )
    .bind(after.unwrap_or(Uuid::max()))
    .bind(limit)
    .fetch_all(pool)
    .await
}

/// One dead letter, with its bytes and what it holds up.
pub async fn show(pool: &PgPool, id: Uuid) -> sqlx::Result<Option<Details>> {
    sqlx::query_as(
        "select *, array(
             select event_id from inbox_lines
             where (consumer, topic, partition, key) = (dead.consumer, dead.topic, dead.partition, dead.key)
               and state = 'parked'
             order by place limit $2) as behind
         from inbox_dead_letters as dead where id = $1",
    )
    .bind(id)
    .bind(MAX_BEHIND)
    .fetch_optional(pool)
    .await
}

/// Gives each dead letter one more attempt, by the consumer that failed and no other. If that fails, it is a
/// dead letter again, under the same id. Returns those of `ids` that were dead letters.
pub async fn replay(pool: &PgPool, ids: &[Uuid]) -> sqlx::Result<Vec<Uuid>> {
    sqlx::query_scalar(
        "update inbox set state = 'parked', retry_at = now() where id = any($1) and state = 'dead' returning id",
    )
    .bind(ids)
    .fetch_all(pool)
    .await
}

/// Gives up on each dead letter for good, and lets the events behind it go on. A repeat of the event is
/// skipped too. Returns those of `ids` that were dead letters.
pub async fn discard(pool: &PgPool, ids: &[Uuid]) -> sqlx::Result<Vec<Uuid>> {
    let partitions: Vec<(String, String, i32)> = sqlx::query_as(
        "select distinct consumer, topic, partition from inbox where id = any($1) and state = 'dead'",
    )
    .bind(ids)
    .fetch_all(pool)
    .await?;

    let mut discarded = Vec::new();
    for (consumer, topic, number) in partitions {
        let partition = Partition { topic, number };
        let mut tx = table::lock(pool, &consumer, &partition).await?;
        let rows: Vec<(Uuid, Option<String>)> = sqlx::query_as(
            "update inbox set state = 'discarded', changed_at = now(), payload = null
             where id = any($1) and state = 'dead' and (consumer, topic, partition) = ($2, $3, $4)
             returning id, key",
        )
        .bind(ids)
        .bind(&consumer)
        .bind(&partition.topic)
        .bind(number)
        .fetch_all(&mut *tx)
        .await?;
        for (id, key) in rows {
            queue::make_next_due(&mut tx, &consumer, &partition, key.as_deref()).await?;
            discarded.push(id);
        }
        tx.commit().await?;
    }
    Ok(discarded)
}
