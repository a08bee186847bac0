//! Sets a failed event aside, and keeps its key's later events in line behind it.
//!
//! All of this runs under the partition's lock. In each line, only the first is dead or has a `retry_at`.

use std::slice;
use std::time::Duration;

use anyhow::Result;
use metrics::counter;
use tracing::{error, warn};
use uuid::Uuid;

use crate::attempt::Origin;
use crate::failure::{Failure, Fault};
use crate::record::{Partition, Record, column};
use crate::{Inbox, Tx, table};

/// How soon work is tried again during an outage: quick to recover, and light on what is down.
pub(crate) const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// A try holds its partition's lock. An event that keeps timing out must leave time to the other keys there.
const TIMEOUT_PAUSE: Duration = Duration::from_secs(30);

impl<S> Inbox<S> {
    /// Records a failure: the event gets a time for its next try, or becomes a dead letter.
    pub(crate) async fn park(
        &self,
        partition: &Partition,
        record: &Record,
        failure: &Failure,
        origin: Origin,
    ) -> Result<()> {
        let _connection = self.connections.acquire().await?;
        let mut tx = table::lock(&self.pool, &self.name, partition).await?;
        // An event that we cannot decode holds its key, since a later release may read it. A record that is no
        // event at all holds nothing.
        let (undecodable, is_event) = (failure.fault == Fault::Record, record.event_type.is_some());
        let key = record.key.as_deref().filter(|_| is_event || !undecodable);
        let tries = match origin {
            Origin::Kafka(from) => {
                from.advance(from.after(slice::from_ref(record)), &mut *tx, &self.name, partition).await?;
                self.insert_failed(&mut tx, partition, record, key).await?
            }
            Origin::Parked => self.tries_if_due(&mut tx, record).await?,
        };
        // It is a repeat, or it waits behind another, or another replica has tried it meanwhile.
        let Some(tries) = tries else { return Ok(tx.commit().await?) };

        let (tries, delay) = match failure.fault {
            Fault::Record => (tries + 1, None),
            Fault::Handler => (tries + 1, self.retry_delays.get(tries as usize).copied()),
            Fault::Outage => (tries, Some(OUTAGE_PAUSE)),
        };
        let rests = failure.timed_out && origin == Origin::Parked;
        let delay = delay.map(|delay| if rests { delay.max(TIMEOUT_PAUSE) } else { delay });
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
        .bind(tries)
        .bind(&failure.reason)
        .bind(key)
        .bind(delay.map(|delay| delay.as_secs_f64()))
        .bind(undecodable && is_event)
        .execute(&mut *tx)
        .await?;
        if origin == Origin::Parked && key.is_none() {
            call_next(&mut tx, &self.name, partition, record.key.as_deref()).await?;
        }
        tx.commit().await?;

        counter!("inbox_failures_total", "consumer" => self.name.clone(), "state" => state).increment(1);
        let (consumer, event_id, reason) = (&self.name, &record.event_id, &failure.reason);
        match delay {
            Some(delay) => warn!(consumer, event_id, tries, reason, ?delay, "an event failed, and is parked"),
            None => error!(consumer, event_id, tries, reason, "an event is a dead letter"),
        }
        Ok(())
    }

    /// Gives a failed record from Kafka its row, and returns its tries if it is new and first in line.
    async fn insert_failed(
        &self,
        tx: &mut Tx,
        partition: &Partition,
        record: &Record,
        key: Option<&str>,
    ) -> sqlx::Result<Option<i32>> {
        if key.is_some() {
            join_lines(tx, &self.name, partition, slice::from_ref(record)).await?;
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

    async fn tries_if_due(&self, tx: &mut Tx, record: &Record) -> sqlx::Result<Option<i32>> {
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

/// Puts each record that is new, and whose key has a line, at the end of that line.
pub(crate) async fn join_lines(
    tx: &mut Tx,
    consumer: &str,
    partition: &Partition,
    records: &[Record],
) -> sqlx::Result<()> {
    if records.iter().all(|record| record.key.is_none()) {
        return Ok(());
    }
    sqlx::query(
        "insert into inbox
             (consumer, topic, partition, source, event_id, key, kafka_offset, payload, id, state, tries, place)
         select $1, $2, $3, source, event_id, key, kafka_offset, payload, id, 'parked', 0, nextval('inbox_place')
         from unnest($4::text[], $5::text[], $6::text[], $7::bigint[], $8::bytea[], $9::uuid[])
             as new (source, event_id, key, kafka_offset, payload, id)
         where exists (select from inbox_lines as line
                       where (consumer, topic, partition, line.key) = ($1, $2, $3, new.key))
         order by kafka_offset
         on conflict do nothing",
    )
    .bind(consumer)
    .bind(&partition.topic)
    .bind(partition.number)
    .bind(column(records, |record| &record.source))
    .bind(column(records, |record| &record.event_id))
    .bind(column(records, |record| record.key.as_deref()))
    .bind(column(records, |record| record.kafka_offset))
    .bind(column(records, |record| record.payload.as_slice()))
    .bind(column(records, |_| Uuid::now_v7()))
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// After the first in a key's line has left it, makes the next one due.
pub(crate) async fn call_next(
    tx: &mut Tx,
    consumer: &str,
    partition: &Partition,
    key: Option<&str>,
) -> sqlx::Result<()> {
    let Some(key) = key else { return Ok(()) };
    sqlx::query(
        "update inbox set retry_at = now()
         where (event_id, consumer, source) = (
             select event_id, consumer, source from inbox_lines
             where (consumer, topic, partition, key) = ($1, $2, $3, $4)
             order by place limit 1)",
    )
    .bind(consumer)
    .bind(&partition.topic)
    .bind(partition.number)
    .bind(key)
    .execute(&mut **tx)
    .await?;
    Ok(())
}
