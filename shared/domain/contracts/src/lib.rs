//! Everything that one Py.Music service may know about another: its events and its commands.

pub mod commands;
mod currency;
pub mod events;
pub mod migration;
pub mod operations;
pub mod topics;

pub use currency::Currency;

/// The largest feed that podcasts imports: room for thousands of episodes with long notes.
pub const MAX_FEED_MEGABYTES: u64 = 50;
