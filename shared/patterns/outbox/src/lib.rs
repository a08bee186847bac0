#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod cdc;
mod error;
mod lanes;
mod leader;
mod poller;
mod publish;
mod relay;
mod sender;
mod slot;
mod table;
mod unseen;

pub use error::Error;
pub use publish::{MAX_EVENT_BYTES, Outbox};
pub use relay::Relay;
pub use table::{Backlog, backlog, migrate, prune_journal};
