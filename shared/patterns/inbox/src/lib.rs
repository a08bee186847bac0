#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod batch;
mod consume;
pub mod dead_letters;
mod dispatch;
mod failure;
mod group;
mod handler;
mod inbox;
mod isolate;
mod lag;
mod park;
mod pattern;
mod position;
mod queue;
mod reader;
mod record;
mod retry;
mod table;
mod topic_id;
mod unreadable;

pub use handler::{BatchHandler, Fetch, FetchedHandler, Handler};
pub use inbox::{Inbox, Subscription};
pub use lag::{Lag, lag};
pub use pg::Tx;
pub use table::{Backlog, EventStatus, backlog, forget, migrate, migrations, outcomes};
