#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

#[cfg(feature = "cdc")]
mod cdc;
mod error;
mod key_queues;
mod leader;
mod pattern;
mod poller;
mod publish;
mod reader;
mod relay;
mod sender;
#[cfg(feature = "cdc")]
mod slot;
mod table;
mod unseen;

pub use error::Error;
pub use publish::{MAX_EVENT_BYTES, Outbox};
pub use relay::Relay;
pub use table::{Backlog, backlog, migrate, migrations, prune_journal};
