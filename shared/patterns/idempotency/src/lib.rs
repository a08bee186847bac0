#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod claim;
mod error;
mod id;
mod key;
mod prune;
mod reply;

pub use error::Error;
pub use key::Key;
pub use prune::prune;
pub use reply::Reply;
use sqlx::PgPool;
use sqlx::migrate::MigrateError;

/// Creates or updates the table `idempotency_keys`. Call it at start, beside your own migrations.
pub async fn migrate(pool: &PgPool) -> Result<(), MigrateError> {
    let mut migrator = sqlx::migrate!();
    migrator.dangerous_set_table_name("_idempotency_migrations");
    migrator.set_ignore_missing(true);
    let mut connection = pool.acquire().await?;
    // A migration that fails keeps its session's lock, and would hold up every other replica.
    connection.close_on_drop();
    migrator.run_direct(None, &mut *connection, false).await
}
