//! The advisory lock that makes one relay the leader. Rows are deleted on the lock's connection, so a relay that
//! has lost the lock can delete nothing.

use std::time::Duration;

use sqlx::postgres::types::Oid;
use sqlx::{PgConnection, PgPool};
use tokio::time::timeout;
use worker::{Found, Worker};

use crate::error::Interruption;
use crate::relay::WORKER;
use crate::sender::InFlight;

/// The advisory lock's key: "outbox" in ASCII.
const LOCK: i64 = 0x6f75_7462_6f78;
/// How often a waiting relay asks for the lock. A blocking wait would hold a snapshot, and so hold back vacuum.
const ELECT_EVERY: Duration = Duration::from_millis(500);
/// If a small statement takes longer than this, the relay assumes that the database is gone.
pub(crate) const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

/// Holds the lock. Dropping it gives up the lead.
pub(crate) struct Leader {
    connection: PgConnection,
    worker: Worker,
    /// The table's file, which changes when the table is restored or truncated. Its positions are then used again,
    /// for other events. So a leader reads and deletes only while the table has the file that it began with.
    pub table_file: Oid,
    /// The sequence's value at the last delete. A lower one means that the table's data was restored.
    highest_position: i64,
}

impl Leader {
    /// Waits until this relay leads.
    pub async fn elect(pool: &PgPool) -> Result<Self, Interruption> {
        let mut connection = connect(pool).await?;
        let mut worker = Worker::new(WORKER, DATABASE_TIMEOUT).every(ELECT_EVERY);
        // The server closes the session of a leader that freezes, which frees the lock.
        worker.round(sqlx::query("set idle_session_timeout = '5s'").execute(&mut connection)).await??;
        let try_lock = || sqlx::query_scalar::<_, bool>("select pg_try_advisory_lock($1)").bind(LOCK);
        while !worker.round(try_lock().fetch_one(&mut connection)).await?? {
            worker.pause(Found::Nothing).await;
        }
        let file = sqlx::query_scalar("select pg_relation_filenode('outbox')");
        let table_file = worker.round(file.fetch_one(&mut connection)).await??;
        Ok(Self { connection, worker, table_file, highest_position: i64::MIN })
    }

    /// Deletes these rows. A call with none is the heartbeat that keeps the session, and so the lock.
    pub async fn delete(&mut self, rows: &[InFlight]) -> Result<(), Interruption> {
        let positions: Vec<i64> = rows.iter().map(|row| row.position).collect();
        // After a restore these positions may belong to other events. So if the file is new, or the sequence has
        // gone back, nothing is deleted and the relay starts again.
        let delete = sqlx::query_scalar(
            "with current as (select last_value from outbox_position_seq
                              where pg_relation_filenode('outbox') = $2 and last_value >= $3),
                  deleted as (delete from outbox where position = any($1) and exists (select from current))
             select last_value from current",
        );
        let delete = delete.bind(positions).bind(self.table_file).bind(self.highest_position);
        let current = self.worker.round(delete.fetch_optional(&mut self.connection)).await??;
        self.highest_position = current.ok_or(Interruption::TableRestored)?;
        metrics::counter!("outbox_events_relayed_total").increment(rows.len() as u64);
        Ok(())
    }
}

/// A connection of the relay's own, set up like the pool's but never returned to it.
pub(crate) async fn connect(pool: &PgPool) -> Result<PgConnection, Interruption> {
    let mut connection = pool.acquire().await?.detach();
    // The table's size changes too fast for the planner's statistics, and an index scan is always the best plan.
    let settings = sqlx::raw_sql(
        "set enable_seqscan = off; set enable_bitmapscan = off; set jit = off;
         set plan_cache_mode = force_generic_plan; set statement_timeout = '1min';
         set application_name = 'outbox relay'",
    );
    timeout(DATABASE_TIMEOUT, sqlx::Executor::execute(&mut connection, settings)).await??;
    Ok(connection)
}
