//! Everything that one Py.Music service may know about another: its events and its commands.

pub mod commands;
mod currency;
pub mod events;
mod input;
pub mod operations;
pub mod strangler;
pub mod topics;

pub use currency::{Currency, CurrencySettings};
pub use input::{Amount, Description, Price, Title};

/// The largest feed that podcasts imports: room for thousands of episodes with long notes.
pub const MAX_FEED_MEGABYTES: u64 = 50;
