//! Everything that one Py.Music service may know about another: its events and its commands.

pub mod commands;
pub mod events;
pub mod migration;
pub mod operations;
pub mod topics;

/// What amounts are in, unless `PYMUSIC_CURRENCY` says otherwise.
pub const DEFAULT_CURRENCY: &str = "RUB";
