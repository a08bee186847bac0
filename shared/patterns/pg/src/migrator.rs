//! Runs migrations at the start of a replica. The services and the pattern crates all migrate through [`run`].

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{Connection, PgPool};

/// Building an index on a large table takes minutes, and so does waiting for the replica that builds it.
/// Going through `pg_settings` skips `transaction_timeout` on the servers before version 17, which lack it.
const NO_TIMEOUTS: &str = "
    select set_config(name, '0', false) from pg_settings
    where name in ('statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')";

/// Applies the migrations that the database lacks. Replicas may call it at the same time: they take turns.
pub async fn run(pool: &PgPool, mut migrations: Migrator) -> Result<(), MigrateError> {
    // After a rollback, the older build must start on a database that the newer one has migrated.
    migrations.set_ignore_missing(true);
    // This connection never returns to the pool: it has no timeouts, and a failed migration keeps its lock.
    let mut connection = pool.acquire().await?.detach();
    sqlx::raw_sql(NO_TIMEOUTS).execute(&mut connection).await?;
    // `Migrator::run` is the usual call, but its future is not `Send` when it is given a connection.
    migrations.run_direct(None, &mut connection, false).await?;
    Ok(connection.close().await?)
}

/// Records a library's migrations in a table of their own, so that their numbers cannot clash with the service's.
pub fn recorded_in(table: &'static str, mut migrations: Migrator) -> Migrator {
    migrations.dangerous_set_table_name(table);
    migrations
}
