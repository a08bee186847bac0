//! Reads the table: oldest rows first, each once, and none missed however late it commits.

use std::time::Duration;

use sqlx::postgres::types::Oid;
use sqlx::{FromRow, PgConnection, PgPool};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::error::Interruption;
use crate::leader::{self, DATABASE_TIMEOUT};
use crate::sender::Sender;
use crate::table::Row;
use crate::unseen::Unseen;

/// One read takes this many rows, which makes its round trip negligible...
const BATCH_ROWS: usize = 2000;
/// ...but stops after this many bytes, since an event may be large.
pub(crate) const BATCH_BYTES: usize = 2 << 20;
/// The pause between reads while events flow: about as long as a commit takes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// The pause when all is quiet, and so the longest wait for an event that another replica published.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// How often to ask which gaps can no longer fill.
const SETTLE_EVERY: Duration = Duration::from_secs(1);
/// A term's first read may walk over millions of deleted rows.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Poller<'a> {
    connection: PgConnection,
    /// See [`Leader::table_file`](leader::Leader::table_file).
    table_file: Oid,
    nudge: &'a Notify,
    sender: &'a Sender,
    pause: Duration,
    pub unseen: Unseen,
    /// Every transaction that took a position below this one has ended.
    settled: i64,
    /// Once these have ended too, `settled` moves up.
    awaited: Writers,
    checked: Instant,
}

/// The transactions that were writing to the table just after `next_position` was read.
#[derive(Default)]
struct Writers {
    next_position: i64,
    open: Vec<String>,
}

impl<'a> Poller<'a> {
    pub async fn new(
        pool: &PgPool,
        table_file: Oid,
        nudge: &'a Notify,
        sender: &'a Sender,
    ) -> Result<Self, Interruption> {
        Ok(Self {
            connection: leader::connect(pool).await?,
            table_file,
            nudge,
            sender,
            pause: SHORTEST_PAUSE,
            unseen: Unseen::everything(),
            settled: i64::MIN,
            awaited: Writers::default(),
            checked: Instant::now(),
        })
    }

    /// Sends batches until the table has no more, then pauses.
    pub async fn poll(&mut self) -> Result<(), Interruption> {
        while self.send_batch().await? {}
        if timeout(self.pause, self.nudge.notified()).await.is_ok() {
            // The nudge comes before the commit.
            self.pause = SHORTEST_PAUSE;
            sleep(SHORTEST_PAUSE).await;
        } else {
            self.pause = LONGEST_PAUSE.min(self.pause * 2);
        }
        Ok(())
    }

    /// Sends the oldest unseen rows, and says whether more may be waiting.
    async fn send_batch(&mut self) -> Result<bool, Interruption> {
        if self.checked.elapsed() > SETTLE_EVERY {
            self.settle().await?;
        }
        // The gaps and the new rows are read in one snapshot: whoever sees an event sees all that came before it.
        let (starts, ends) = self.unseen.bounds();
        let read = sqlx::query(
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
        let rows =
            timeout(READ_TIMEOUT, read.bind(self.table_file).fetch_all(&mut self.connection)).await??;

        let (mut bytes, mut searched_below) = (0, i64::MAX);
        for row in &rows {
            let row = Row::from_row(row)?;
            bytes += row.payload.len();
            searched_below = row.position;
            self.unseen.remove(row.position);
            self.sender.send(row).await?;
            self.pause = SHORTEST_PAUSE;
        }
        // A position that is settled and still empty was rolled back, or relayed in an earlier term.
        self.unseen.remove_below(self.settled.min(searched_below));
        Ok(rows.len() == BATCH_ROWS || bytes >= BATCH_BYTES)
    }

    /// Finds out which gaps can no longer fill, and returns the next position that a writer will take.
    ///
    /// A writer locks the table before it takes a position, and keeps that lock until its commit can be seen.
    /// So the locks tell who could still fill a gap, and a long transaction that published nothing is not one.
    pub async fn settle(&mut self) -> Result<i64, Interruption> {
        let next = sqlx::query_scalar("select last_value + is_called::int from outbox_position_seq");
        let next_position = timeout(DATABASE_TIMEOUT, next.fetch_one(&mut self.connection)).await??;
        let writers = sqlx::query_scalar(
            "select virtualtransaction from pg_locks
             where relation = 'outbox'::regclass and mode = 'RowExclusiveLock'
               and database = (select oid from pg_database where datname = current_database())",
        );
        let open: Vec<String> = timeout(DATABASE_TIMEOUT, writers.fetch_all(&mut self.connection)).await??;
        if !self.awaited.open.iter().any(|writer| open.contains(writer)) {
            self.settled = if open.is_empty() { next_position } else { self.awaited.next_position };
            self.awaited = Writers { next_position, open };
        }
        self.checked = Instant::now();
        Ok(next_position)
    }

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
            // Most waits are over at once, and a long one must not keep the database busy.
            sleep(LONGEST_PAUSE.min(started.elapsed())).await;
        }
    }

    /// Whether a committed row lies past `position`.
    pub async fn any_row_after(&mut self, position: i64) -> Result<bool, Interruption> {
        let any = sqlx::query_scalar("select exists (select from outbox where position > $1)").bind(position);
        Ok(timeout(DATABASE_TIMEOUT, any.fetch_one(&mut self.connection)).await??)
    }
}
