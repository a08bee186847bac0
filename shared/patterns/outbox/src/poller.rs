//! Reads the table: oldest rows first, each once, and none missed however late it commits.

use std::time::Duration;

use sqlx::postgres::types::Oid;
use sqlx::{PgConnection, PgPool};
use tokio::time::{Instant, timeout};
use worker::Found;

use crate::error::Interruption;
use crate::leader::{self, DATABASE_TIMEOUT};
use crate::table::Row;
use crate::unseen::Unseen;

/// One read takes this many rows, which makes its round trip negligible...
const BATCH_ROWS: usize = 2000;
/// ...but stops after this many bytes, since an event may be large.
pub(crate) const BATCH_BYTES: usize = 2 << 20;
/// How often to ask which gaps in the positions can no longer be filled.
const CHECK_WRITERS_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Poller {
    connection: PgConnection,
    /// See [`Leader::table_file`](leader::Leader::table_file).
    table_file: Oid,
    pub unseen: Unseen,
    /// Every transaction that took a position below this one has ended, so no new row can appear there.
    final_below: i64,
    /// Once these have ended too, `final_below` moves up to their `next_position`.
    awaited: Writers,
    writers_checked_at: Instant,
}

/// The transactions that were writing to the table just after `next_position` was read.
#[derive(Default)]
struct Writers {
    next_position: i64,
    open: Vec<String>,
}

impl Poller {
    pub async fn connect(pool: &PgPool, table_file: Oid) -> Result<Self, Interruption> {
        Ok(Self {
            connection: leader::connect(pool).await?,
            table_file,
            unseen: Unseen::everything(),
            final_below: i64::MIN,
            awaited: Writers::default(),
            writers_checked_at: Instant::now(),
        })
    }

    /// Returns the oldest rows that it has not returned before, and whether more may be waiting.
    pub async fn read(&mut self) -> Result<(Vec<Row>, Found), Interruption> {
        if self.writers_checked_at.elapsed() > CHECK_WRITERS_EVERY {
            self.check_writers().await?;
        }
        // One statement reads the gaps and the new rows. With two, a key's first event could commit into a gap
        // between them, and only its second event be read.
        let (starts, ends) = self.unseen.bounds();
        let read = sqlx::query_as(
            "select position, topic, key, payload from (
                 select found.*, sum(octet_length(payload)) over (order by position rows unbounded preceding) as bytes
                 from unnest($1::int8[], $2::int8[]) as unseen (low, high),
                 lateral (select position, topic, key, payload from outbox
                          where position >= low and position < high order by position limit $3) as found
             ) as batch
             where bytes - octet_length(payload) < $4 and pg_relation_filenode('outbox') = $5
             order by position limit $3",
        );
        let read = read.bind(starts).bind(ends).bind(BATCH_ROWS as i64).bind(BATCH_BYTES as i64);
        let rows: Vec<Row> = read.bind(self.table_file).fetch_all(&mut self.connection).await?;

        for row in &rows {
            self.unseen.remove(row.position);
        }
        // A position that is final and was found empty was rolled back, or deleted by an earlier leader.
        let searched_below = rows.last().map_or(i64::MAX, |last| last.position);
        self.unseen.remove_below(self.final_below.min(searched_below));

        let bytes: usize = rows.iter().map(|row| row.payload.len()).sum();
        let found = match rows.len() {
            0 => Found::Nothing,
            count if count == BATCH_ROWS || bytes >= BATCH_BYTES => Found::More,
            _ => Found::Some,
        };
        Ok((rows, found))
    }

    /// Moves `final_below` up, and returns the next position that a writer will take.
    ///
    /// An insert locks the table before it takes a position, and keeps that lock until its commit is visible.
    /// So `pg_locks` lists every transaction that could still fill a gap, and none that published nothing.
    pub async fn check_writers(&mut self) -> Result<i64, Interruption> {
        let next = sqlx::query_scalar("select last_value + is_called::int from outbox_position_seq");
        let next_position = timeout(DATABASE_TIMEOUT, next.fetch_one(&mut self.connection)).await??;
        let writers = sqlx::query_scalar(
            "select virtualtransaction from pg_locks
             where relation = 'outbox'::regclass and mode = 'RowExclusiveLock'
               and database = (select oid from pg_database where datname = current_database())",
        );
        let open: Vec<String> = timeout(DATABASE_TIMEOUT, writers.fetch_all(&mut self.connection)).await??;
        if !self.awaited.open.iter().any(|writer| open.contains(writer)) {
            self.final_below = if open.is_empty() { next_position } else { self.awaited.next_position };
            self.awaited = Writers { next_position, open };
        }
        self.writers_checked_at = Instant::now();
        Ok(next_position)
    }
}

/// What CDC asks of the table, on the same connection.
#[cfg(feature = "cdc")]
impl Poller {
    /// Waits until the table shows a row at each of `positions`.
    pub async fn wait_for_rows(&mut self, positions: &[i64]) -> Result<(), Interruption> {
        let started = Instant::now();
        loop {
            let count = sqlx::query_scalar(
                "select count(*) from outbox where position = any($1) and pg_relation_filenode('outbox') = $2",
            );
            let count = count.bind(positions).bind(self.table_file);
            let shown: i64 = timeout(DATABASE_TIMEOUT, count.fetch_one(&mut self.connection)).await??;
            if shown == positions.len() as i64 {
                return Ok(());
            }
            if started.elapsed() > DATABASE_TIMEOUT {
                return Err(Interruption::CommitsUnconfirmed);
            }
            // The rows usually show within a millisecond. The pause grows, so a long wait makes few queries.
            tokio::time::sleep(crate::reader::LONGEST_PAUSE.min(started.elapsed())).await;
        }
    }

    /// Whether a committed row lies past `position`.
    pub async fn any_row_after(&mut self, position: i64) -> Result<bool, Interruption> {
        let any = sqlx::query_scalar("select exists (select from outbox where position > $1)").bind(position);
        Ok(timeout(DATABASE_TIMEOUT, any.fetch_one(&mut self.connection)).await??)
    }
}
