#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod backfill;
mod compare;
mod coordinator;
mod decisions;
mod error;
mod feed;
mod follow;
mod guard;
mod participant;
mod peer;
mod routes;
mod sides;
mod slice;
mod table;

pub use compare::{Comparison, Difference};
pub use decisions::recover;
pub use error::{Error, Result};
pub use peer::Peer;
pub use sides::{Sides, Verified};
pub use slice::{Definition, Role, Slice, Status};
pub use table::Table;

/// Creates the crate's tables and functions. Both sides and the coordinator call it at start.
pub async fn migrate(pool: &sqlx::PgPool) -> Result<(), sqlx::migrate::MigrateError> {
    pg::migrator::run(pool, migrations()).await
}

/// The SQL that [`migrate`] applies, for use with another migration tool.
pub fn migrations() -> sqlx::migrate::Migrator {
    pg::migrator::recorded_in("_handover_migrations", sqlx::migrate!())
}
