#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod backfill;
mod compare;
mod coordinator;
mod error;
mod feed;
mod follow;
mod guard;
mod participant;
mod peer;
mod routes;
mod slice;
mod table;

pub use compare::{Comparison, Difference};
pub use coordinator::{Sides, Verified, recover};
pub use error::{Error, Result};
pub use peer::Peer;
pub use slice::{Definition, Role, Slice, Status};
pub use table::Table;

/// Creates the crate's tables and functions. Both sides and the coordinator call it at start.
pub async fn migrate(pool: &sqlx::PgPool) -> Result<(), sqlx::migrate::MigrateError> {
    let mut migrator = sqlx::migrate!();
    migrator.set_ignore_missing(true).dangerous_set_table_name("_handover_migrations");
    let mut connection = pool.acquire().await?;
    // After an error the migrator still holds its lock.
    connection.close_on_drop();
    migrator.run_direct(None, &mut *connection, false).await
}
