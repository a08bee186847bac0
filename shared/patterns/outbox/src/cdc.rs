//! Change data capture: catch up from the table, then take each new row from the write-ahead log.

use std::convert::Infallible;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::FutureExt;
use pgwire_replication::{PgWireError, ReplicationEvent};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use crate::error::Interruption;
use crate::poller::{BATCH_BYTES, Poller};
use crate::sender::Sender;
use crate::slot::{Replication, Stream};
use crate::table::Row;

/// After this long without a message, the table is asked whether the stream is idle or broken.
const SILENCE: Duration = Duration::from_secs(5);

pub(crate) async fn follow(
    replication: &Replication,
    mut poller: Poller<'_>,
    sender: &Sender,
) -> Result<Infallible, Interruption> {
    // A backlog is quicker to read from the table, and needs no log kept for it.
    poller.poll().await?;
    let opening = AbortOnDropHandle::new(tokio::spawn(replication.clone().open()));
    while !opening.is_finished() {
        poller.poll().await?;
    }
    let stream = opening.await.map_err(|_| Interruption::Stream("it could not be opened"))?;

    // Any row from here on is written after the slot was made, so the stream has it. The rest are the table's.
    let streamed_from = poller.settle().await?;
    while poller.unseen.any_below(streamed_from) {
        poller.poll().await?;
    }
    info!("the outbox relay reads the write-ahead log");
    send_inserts(stream, poller, sender, streamed_from - 1).await
}

async fn send_inserts(
    mut stream: Stream,
    mut poller: Poller<'_>,
    sender: &Sender,
    mut newest: i64,
) -> Result<Infallible, Interruption> {
    let mut overdue = false;
    loop {
        let Ok(message) = timeout(SILENCE, stream.0.recv()).await else {
            if overdue {
                return Err(Interruption::Stream("its stream is silent while rows wait"));
            }
            overdue = poller.any_row_after(newest).await?;
            continue;
        };
        overdue = false;
        let inserts = take_inserts(&mut stream, message)?;
        let mut rows = Vec::with_capacity(inserts.len());
        for insert in &inserts {
            let row = decode_insert(insert).ok_or(Interruption::Stream("it holds an unreadable row"))?;
            newest = newest.max(row.position);
            // The stream begins with rows that the poller has sent already.
            if poller.unseen.contains(row.position) {
                rows.push(row);
            }
        }
        if rows.is_empty() {
            continue;
        }
        // A commit is in the log before a synchronous standby has it, and a fail-over could still take it back.
        // The table shows it only once the standby has answered.
        poller.wait_for_rows(&Vec::from_iter(rows.iter().map(|row| row.position))).await?;
        for row in rows {
            sender.send(row).await?;
        }
    }
}

/// The inserts among `first` and the messages that have arrived behind it.
fn take_inserts(
    stream: &mut Stream,
    first: Result<Option<ReplicationEvent>, PgWireError>,
) -> Result<Vec<Bytes>, Interruption> {
    let (mut inserts, mut bytes, mut next) = (Vec::new(), 0, Some(first));
    while let Some(message) = next {
        match message?.ok_or(Interruption::Stream("its stream ended"))? {
            ReplicationEvent::XLogData { data, .. } if data.starts_with(b"I") => {
                bytes += data.len();
                inserts.push(data);
            }
            // Nobody resumes from this slot, so the log may go as soon as it is read. Keepalives count too:
            // otherwise an idle outbox would keep all that the rest of the server writes.
            ReplicationEvent::Commit { end_lsn: read, .. }
            | ReplicationEvent::KeepAlive { wal_end: read, .. } => {
                stream.0.update_applied_lsn(read);
            }
            _ => {}
        }
        next = if bytes < BATCH_BYTES { stream.0.recv().now_or_never() } else { None };
    }
    Ok(inserts)
}

/// Reads an Insert message of `pgoutput`, which holds the publication's columns in binary form.
fn decode_insert(message: &[u8]) -> Option<Row<'_>> {
    // The tag, the table's id, the mark of a new row, and the number of columns.
    let mut rest = message.get(1 + 4 + 1 + 2..)?;
    let mut column = || {
        rest = rest.strip_prefix(b"b")?;
        let length = rest.try_get_u32().ok()?;
        rest.split_off(..length as usize)
    };
    let position = i64::from_be_bytes(column()?.try_into().ok()?);
    let mut text = || str::from_utf8(column()?).ok();
    Some(Row { position, topic: text()?, key: text()?, payload: text()? })
}
