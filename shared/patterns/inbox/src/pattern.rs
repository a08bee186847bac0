//! The inbox, or idempotent consumer. Kafka may deliver an event many times, and it takes effect once.
//!
//! The table `inbox` holds the id of each event that a consumer has seen, under a primary key. The id is inserted in
//! the same transaction as the handler's writes, so the two commit together or not at all:
//!
//! - After a crash or an error before the commit, neither is there, and the event is handled again.
//! - After the commit, another copy of the event finds its id in the table, and is skipped.
//!
//! Only writes in that transaction happen once. If a handler also calls another service, that call may be repeated.

use anyhow::Result;

use crate::Tx;
use crate::batch::Batch;
use crate::record::EventId;

/// Handles a batch of events from one Kafka partition. If a handler fails, all of it rolls back. `isolate.rs` then
/// finds the event at fault and parks it in the table, to be retried. `S` is the state that handlers are given.
pub(crate) async fn handle_once<S>(batch: &mut Batch<'_, S>) -> Result<()> {
    let mut tx = batch.begin().await?;
    let new_ids = insert_ids(&mut tx, batch).await?;
    batch.call_handlers(&mut tx, new_ids).await?; // Only for the new events. The handlers write in `tx`.
    batch.save_position(&mut tx).await?; // Stores the Kafka offset, from which a restart reads on.
    Ok(tx.commit().await?)
}

/// Inserts the events' ids, and returns those that were not in the table yet. The three columns are the primary
/// key: the Kafka consumer group, the service that published the event, and the id that it gave the event.
async fn insert_ids<S>(tx: &mut Tx, batch: &mut Batch<'_, S>) -> sqlx::Result<Vec<EventId>> {
    // The table `batch` is a `with` clause that holds these events.
    let insert = batch.with_clause_before(
        "insert into inbox (consumer, source, event_id)
         select consumer, source, event_id from batch
         on conflict do nothing
         returning source, event_id",
    );
    insert.fetch_all(&mut **tx).await
}
