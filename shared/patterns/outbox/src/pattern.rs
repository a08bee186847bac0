//! The transactional outbox. A change and its event commit together, and a relay sends the event to Kafka later.
//!
//! The relay is the two loops below. They run side by side, in the one replica that holds a PostgreSQL lock: the
//! leader. If either fails, or the process dies, the next leader starts again from the oldest row in the table.
//! So every event is sent at least once, and those with one key are first sent in their order.

use std::convert::Infallible;

use sqlx::{Postgres, Transaction};

use crate::error::Interruption;
use crate::leader::Leader;
use crate::publish::NewEvents;
use crate::reader::Reader;
use crate::sender::{Acknowledgements, Sender};

/// `Outbox::publish` calls this with the transaction that holds the caller's own change. If that commits, the
/// events are stored. If it rolls back, they never existed. Kafka takes no part, and may be down.
pub(crate) async fn store(tx: &mut Transaction<'_, Postgres>, events: NewEvents) -> sqlx::Result<()> {
    // The table gives each row a rising `position`. The payload is the event as JSON, with its unique id.
    let insert =
        "insert into outbox (topic, key, payload) select topic, key, payload from new_events order by n";
    // `new_events` is a `with` clause that holds `events`, numbered by `n`.
    events.with_clause_before(insert).execute(&mut **tx).await?;
    Ok(())
}

/// Sends each committed row to Kafka, oldest first. It does not wait for Kafka's answer, and deletes nothing.
/// The reader polls the table or follows its write-ahead log, and remembers which rows it has given out.
pub(crate) async fn send_rows(mut outbox: Reader, kafka: &Sender) -> Result<Infallible, Interruption> {
    loop {
        for row in outbox.next_rows().await? {
            kafka.send(row).await?; // Waits only if too much is in flight.
        }
    }
}

/// Deletes a row only after Kafka has acknowledged it, with `acks=all`, so no event is lost.
pub(crate) async fn delete_rows(mut acks: Acknowledgements, mut leader: Leader) -> Result<(), Interruption> {
    while let Some(acknowledged) = acks.next_batch().await {
        // A crash here leaves rows that Kafka has already. They are sent again with the same event ids,
        // by which a consumer can drop the duplicates.
        leader.delete(&acknowledged).await?; // `delete from outbox where position = any(…)`
    }
    Ok(())
}
