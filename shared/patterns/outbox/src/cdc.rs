//! Change data capture: takes over from polling, and then reads each new row from the write-ahead log.

use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::FutureExt;
use pgwire_replication::{PgWireError, ReplicationEvent};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use crate::error::Interruption;
use crate::poller::{BATCH_BYTES, Poller};
use crate::slot::{Replication, Stream};
use crate::table::Row;

/// After this long without a message, the table is asked whether the stream is idle or broken.
const SILENCE: Duration = Duration::from_secs(5);

pub(crate) struct Cdc {
    replication: Replication,
    opening: Option<AbortOnDropHandle<Stream>>,
    log: Option<Log>,
}

/// An open stream of the table's inserts.
struct Log {
    stream: Stream,
    /// Rows from this position on were written after the slot was made, so the stream has them all.
    first_position: i64,
    /// The highest position that the stream has given, once it is being read.
    newest: Option<i64>,
}

impl Cdc {
    pub fn new(replication: Replication) -> Self {
        Self { replication, opening: None, log: None }
    }

    /// The next rows from the log. `None` means that the caller must poll instead: the slot is still being made,
    /// or the table may have unread rows from before it.
    pub async fn next_rows(&mut self, poller: &mut Poller) -> Result<Option<Vec<Row>>, Interruption> {
        if self.log.is_none() {
            let open = || AbortOnDropHandle::new(tokio::spawn(self.replication.clone().open()));
            if let Some(opened) = self.opening.get_or_insert_with(open).now_or_never() {
                let stream = opened.map_err(|_| Interruption::Stream("it could not be opened"))?;
                self.log = Some(Log { stream, first_position: poller.check_writers().await?, newest: None });
            }
        }
        match &mut self.log {
            Some(log) if !poller.unseen.any_below(log.first_position) => {
                log.next_rows(poller).await.map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl Log {
    async fn next_rows(&mut self, poller: &mut Poller) -> Result<Vec<Row>, Interruption> {
        let newest = self.newest.get_or_insert_with(|| {
            info!("the outbox relay reads the write-ahead log");
            self.first_position - 1
        });
        let mut rows_wait = false;
        let message = loop {
            match timeout(SILENCE, self.stream.0.recv()).await {
                Ok(message) => break message,
                Err(_) if rows_wait => {
                    return Err(Interruption::Stream("its stream is silent while rows wait"));
                }
                Err(_) => rows_wait = poller.any_row_after(*newest).await?,
            }
        };
        let mut rows = Vec::new();
        for insert in take_inserts(&mut self.stream, message)? {
            let row = decode_insert(&insert).ok_or(Interruption::Stream("it holds an unreadable row"))?;
            *newest = row.position.max(*newest);
            // The stream begins with rows that were read by polling too.
            if poller.unseen.contains(row.position) {
                rows.push(row);
            }
        }
        if !rows.is_empty() {
            // A commit is in the log before a synchronous standby has it, and a failover could still lose it.
            // The table shows it only once the standby has confirmed it.
            poller.wait_for_rows(&Vec::from_iter(rows.iter().map(|row| row.position))).await?;
        }
        Ok(rows)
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
            // No relay resumes from this slot, so the server may drop the log as soon as it is read. Keepalives are
            // confirmed too, or the slot of an idle outbox would keep the log of every other table.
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
fn decode_insert(message: &[u8]) -> Option<Row> {
    // Skips the message's tag, the table's id, the "new row" byte, and the number of columns.
    let mut rest = message.get(1 + 4 + 1 + 2..)?;
    let mut column = || {
        rest = rest.strip_prefix(b"b")?;
        let length = rest.try_get_u32().ok()?;
        rest.split_off(..length as usize)
    };
    let position = i64::from_be_bytes(column()?.try_into().ok()?);
    let mut text = || str::from_utf8(column()?).ok().map(str::to_owned);
    Some(Row { position, topic: text()?, key: text()?, payload: text()? })
}
