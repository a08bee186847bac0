//! The per-key queues, in which later events wait behind one that has failed.
//!
//! A queue is a key's rows in the view `inbox_lines`, ordered by `place`. Only its first event can be dead or have
//! a `retry_at`. Every function here needs the partition's lock.

use uuid::Uuid;

use crate::Tx;
use crate::record::{EventId, Partition, Record, column};

/// Puts each record that is new, and whose key has a queue, at the end of that queue.
pub(crate) async fn append_if_blocked(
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
         where exists (select from inbox_lines as queued
                       where (consumer, topic, partition, queued.key) = ($1, $2, $3, new.key))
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

/// Makes the first event in a key's queue due. Call it after the one before has left the queue.
pub(crate) async fn make_next_due(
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

/// Marks the first events of a queue as done, and returns their ids. It returns none if the first is no longer due,
/// because another replica has attempted it meanwhile.
pub(crate) async fn take_if_due(
    tx: &mut Tx,
    consumer: &str,
    partition: &Partition,
    records: &[Record],
) -> sqlx::Result<Vec<EventId>> {
    let taken = sqlx::query_as(
        "update inbox set state = 'done', changed_at = now(), payload = null, retry_at = null
         from unnest($2::text[], $3::text[]) as queued (source, event_id)
         where (inbox.event_id, consumer, inbox.source) = (queued.event_id, $1, queued.source)
           and (select retry_at <= now() and key is not distinct from $4 from inbox
                where (event_id, consumer, source) = ($3[1], $1, $2[1]))
         returning inbox.source, inbox.event_id",
    )
    .bind(consumer)
    .bind(column(records, |record| &record.source))
    .bind(column(records, |record| &record.event_id))
    .bind(&records[0].key)
    .fetch_all(&mut **tx)
    .await?;
    if !taken.is_empty() {
        make_next_due(tx, consumer, partition, records[0].key.as_deref()).await?;
    }
    Ok(taken)
}
