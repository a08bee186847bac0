#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

pub mod migrator;
mod outage;

pub use outage::is_database_outage;

/// A transaction from a pool. The inbox and the saga pass one to your code, and commit it themselves.
pub type Tx = sqlx::Transaction<'static, sqlx::Postgres>;
