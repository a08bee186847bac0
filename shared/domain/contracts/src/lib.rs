//! Everything that one Py.Music service may know about another: its events and its commands.

pub mod commands;
mod currency;
pub mod events;
pub mod migration;
pub mod operations;
pub mod topics;

pub use currency::Currency;
