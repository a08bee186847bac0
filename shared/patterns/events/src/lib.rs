#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod cause;
mod envelope;
mod id;
#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "opentelemetry")]
mod trace;

pub use cause::Cause;
pub use envelope::{Envelope, Event};
pub use id::DerivedIds;
