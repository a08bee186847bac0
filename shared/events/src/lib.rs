#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod cause;
mod envelope;
pub mod kafka;

pub use cause::Cause;
pub use envelope::{Envelope, Event};
