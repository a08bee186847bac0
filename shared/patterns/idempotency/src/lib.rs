#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod claim;
mod error;
mod handle;
mod id;
mod key;
mod owner;
mod prune;
mod reply;
mod table;

pub use error::Error;
pub use handle::{Claim, Claimed};
pub use key::Key;
pub use owner::Owner;
pub use prune::prune;
pub use reply::Reply;
use sqlx::PgPool;
use sqlx::migrate::{MigrateError, Migrator};

/// Creates or updates the table `idempotency_keys`. Call it at start, beside your own migrations.
pub async fn migrate(pool: &PgPool) -> Result<(), MigrateError> {
    pg::migrator::run(pool, migrations()).await
}

/// The SQL that [`migrate`] applies, for use with another migration tool.
pub fn migrations() -> Migrator {
    pg::migrator::recorded_in("_idempotency_migrations", sqlx::migrate!())
}
