#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod attempt;
mod consume;
pub mod dead_letters;
mod failure;
mod group;
mod handler;
mod inbox;
mod lag;
mod park;
mod position;
mod reader;
mod record;
mod retry;
mod route;
mod table;
mod topic_id;
mod unreadable;

pub use handler::{BatchHandler, Fetch, FetchedHandler, Handler};
pub use inbox::{Inbox, Subscription};
pub use lag::{Lag, lag};
pub use pg::Tx;
pub use table::{Backlog, Outcome, backlog, forget, migrate, outcomes};
