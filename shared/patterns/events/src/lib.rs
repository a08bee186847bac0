#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod cause;
mod envelope;
mod id;
pub mod kafka;

pub use cause::Cause;
pub use envelope::{Envelope, Event};
pub use id::DerivedIds;
