//! The lock that makes one relay the leader, and the deleting that only its holder can do.

use std::time::Duration;

use sqlx::postgres::types::Oid;
use sqlx::{PgConnection, PgPool};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};

use crate::error::Interruption;
use crate::sender::Ticket;

/// The advisory lock's key: "outbox" in ASCII.
const LOCK: i64 = 0x6f75_7462_6f78;
/// How often a waiting relay tries the lock. A blocking wait would hold a snapshot, and so hold back vacuum.
const TRY_EVERY: Duration = Duration::from_millis(500);
/// Well within the `idle_session_timeout` that takes the lock from a frozen leader.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A database that takes longer over a small statement is taken to be gone.
pub(crate) const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);
/// Acknowledgements gather for this long, since each delete costs the database a flush to disk.
const DELETE_EVERY: Duration = Duration::from_millis(20);

/// Holds the lock. Dropping it gives up the lead.
pub(crate) struct Leader {
    connection: PgConnection,
    /// The table's file, which changes when the table is restored or truncated. Its positions are then used again,
    /// for other events. So a term reads from, and deletes in, only the file that it began with.
    pub table_file: Oid,
}

impl Leader {
    /// Waits until this relay leads.
    pub async fn elect(pool: &PgPool) -> Result<Self, Interruption> {
        let mut connection = connect(pool).await?;
        let expire = sqlx::query("set idle_session_timeout = '5s'");
        timeout(DATABASE_TIMEOUT, expire.execute(&mut connection)).await??;
        loop {
            let lock = sqlx::query_scalar("select pg_try_advisory_lock($1)").bind(LOCK);
            if timeout(DATABASE_TIMEOUT, lock.fetch_one(&mut connection)).await?? {
                let file = sqlx::query_scalar("select pg_relation_filenode('outbox')");
                let table_file = timeout(DATABASE_TIMEOUT, file.fetch_one(&mut connection)).await??;
                return Ok(Self { connection, table_file });
            }
            sleep(TRY_EVERY).await;
        }
    }

    /// Deletes the rows that Kafka has acknowledged, until there will be no more.
    pub async fn delete_all(
        mut self,
        mut acknowledged: UnboundedReceiver<Ticket>,
    ) -> Result<(), Interruption> {
        let (mut tickets, mut highest_position) = (Vec::new(), i64::MIN);
        while timeout(HEARTBEAT, acknowledged.recv_many(&mut tickets, usize::MAX)).await != Ok(0) {
            // With nothing to delete, this is the heartbeat.
            let positions: Vec<i64> = tickets.iter().map(|ticket| ticket.position).collect();
            // After a restore these positions may name other events. So if the file is new, or the sequence has
            // gone back, nothing is deleted and the term ends.
            let delete = sqlx::query_scalar(
                "with current as (select last_value from outbox_position_seq
                                  where pg_relation_filenode('outbox') = $2 and last_value >= $3),
                      deleted as (delete from outbox where position = any($1) and exists (select from current))
                 select last_value from current",
            );
            let delete = delete.bind(positions).bind(self.table_file).bind(highest_position);
            let current = timeout(DATABASE_TIMEOUT, delete.fetch_optional(&mut self.connection)).await??;
            highest_position = current.ok_or(Interruption::TableRestored)?;
            metrics::counter!("outbox_events_relayed_total").increment(tickets.len() as u64);
            tickets.clear();
            sleep(DELETE_EVERY).await;
        }
        Ok(())
    }
}

/// A connection of the relay's own, set up like the pool's but never returned to it.
pub(crate) async fn connect(pool: &PgPool) -> Result<PgConnection, Interruption> {
    let mut connection = pool.acquire().await?.detach();
    // The table's size swings too fast for its statistics, and the primary key is always the right way in.
    let settings = sqlx::raw_sql(
        "set enable_seqscan = off; set enable_bitmapscan = off; set jit = off;
         set plan_cache_mode = force_generic_plan; set statement_timeout = '1min';
         set application_name = 'outbox relay'",
    );
    timeout(DATABASE_TIMEOUT, sqlx::Executor::execute(&mut connection, settings)).await??;
    Ok(connection)
}
