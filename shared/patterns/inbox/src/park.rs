//! Parks a failed event: stores it in the table for a retry, or as a dead letter, so that its partition can go on.

use std::slice;
use std::time::Duration;

use anyhow::Result;
use metrics::counter;
use tracing::{error, warn};
use uuid::Uuid;

use crate::batch::Origin;
use crate::failure::{Failure, FailureKind};
use crate::record::{Partition, Record};
use crate::{Inbox, Tx, queue, table};

/// How soon work is tried again during an outage: quick to recover, and light on what is down.
pub(crate) const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// A handler that hangs blocks its partition until the attempt times out. To let other events through, the inbox
/// waits this long after a retry that timed out.
const TIMEOUT_PAUSE: Duration = Duration::from_secs(30);

impl<S> Inbox<S> {
    /// Records a failure: the event gets a time for its next attempt, or becomes a dead letter.
    pub(crate) async fn park(
        &self,
        partition: &Partition,
        record: &Record,
        failure: &Failure,
        origin: Origin,
    ) -> Result<()> {
        let _connection = self.connections.acquire().await?;
        let mut tx = table::lock(&self.pool, &self.name, partition).await?;
        // An event that we cannot decode blocks its key, since a later release may read it. A record that is not
        // an event at all will never be read, so it is stored with no key, and blocks nothing.
        let (undecodable, is_event) = (failure.kind == FailureKind::Undecodable, record.event_type.is_some());
        let key = record.key.as_deref().filter(|_| is_event || !undecodable);
        let attempts = match origin {
            Origin::Kafka(from) => {
                from.advance(from.after(slice::from_ref(record)), &mut *tx, &self.name, partition).await?;
                self.insert_failed(&mut tx, partition, record, key).await?
            }
            Origin::Parked => self.attempts_if_due(&mut tx, record).await?,
        };
        // This failure does not count: the event is a duplicate, is queued behind another, or has been attempted by
        // another replica meanwhile.
        let Some(attempts) = attempts else { return Ok(tx.commit().await?) };

        let (attempts, delay) = match failure.kind {
            FailureKind::Undecodable => (attempts + 1, None),
            FailureKind::Handler => (attempts + 1, self.retry_delays.get(attempts as usize).copied()),
            FailureKind::Outage => (attempts, Some(OUTAGE_PAUSE)),
        };
        let blocked_partition = failure.timed_out && origin == Origin::Parked;
        let delay = delay.map(|delay| if blocked_partition { delay.max(TIMEOUT_PAUSE) } else { delay });
        let state = if delay.is_some() { "parked" } else { "dead" };
        sqlx::query(
            "update inbox
             set state = $4, tries = $5, reason = $6, key = $7, changed_at = now(),
                 retry_at = now() + $8 * interval '1 second', unreadable = $9
             where (event_id, consumer, source) = ($1, $2, $3)",
        )
        .bind(&record.event_id)
        .bind(&self.name)
        .bind(&record.source)
        .bind(state)
        .bind(attempts)
        .bind(&failure.reason)
        .bind(key)
        .bind(delay.map(|delay| delay.as_secs_f64()))
        .bind(undecodable && is_event)
        .execute(&mut *tx)
        .await?;
        if origin == Origin::Parked && key.is_none() {
            queue::make_next_due(&mut tx, &self.name, partition, record.key.as_deref()).await?;
        }
        tx.commit().await?;

        counter!("inbox_failures_total", "consumer" => self.name.clone(), "state" => state).increment(1);
        let (consumer, event_id, reason) = (&self.name, &record.event_id, &failure.reason);
        match delay {
            Some(delay) => {
                warn!(consumer, event_id, tries = attempts, reason, ?delay, "an event failed, and is parked")
            }
            None => error!(consumer, event_id, tries = attempts, reason, "an event is a dead letter"),
        }
        Ok(())
    }

    /// Gives a failed record from Kafka its row, and returns 0 attempts if it is new and first in its key's queue.
    async fn insert_failed(
        &self,
        tx: &mut Tx,
        partition: &Partition,
        record: &Record,
        key: Option<&str>,
    ) -> sqlx::Result<Option<i32>> {
        if key.is_some() {
            queue::append_if_blocked(tx, &self.name, partition, slice::from_ref(record)).await?;
        }
        sqlx::query_scalar(
            "insert into inbox
                 (consumer, topic, partition, source, event_id, kafka_offset, payload, id, state, tries, place)
             values ($1, $2, $3, $4, $5, $6, $7, $8, 'parked', 0, nextval('inbox_place'))
             on conflict do nothing
             returning tries",
        )
        .bind(&self.name)
        .bind(&partition.topic)
        .bind(partition.number)
        .bind(&record.source)
        .bind(&record.event_id)
        .bind(record.kafka_offset)
        .bind(&record.payload)
        .bind(Uuid::now_v7())
        .fetch_optional(&mut **tx)
        .await
    }

    async fn attempts_if_due(&self, tx: &mut Tx, record: &Record) -> sqlx::Result<Option<i32>> {
        sqlx::query_scalar(
            "select tries from inbox where (event_id, consumer, source) = ($1, $2, $3) and retry_at <= now()",
        )
        .bind(&record.event_id)
        .bind(&self.name)
        .bind(&record.source)
        .fetch_optional(&mut **tx)
        .await
    }
}
