//! A service's life: it starts, runs its listeners and its background work, reports on itself, and stops in good order.
//!
//! Start at [`Service`]. What handlers need comes from the `api` crate, and can be imported from here too.

mod background;
mod database;
#[cfg(feature = "kafka")]
mod messaging;
mod service;
mod status;
#[cfg(feature = "kafka")]
mod usual;

pub use api::{Error, IdempotencyKey, Json, List, OptionalKey, Page, Path, Query, Result, Tx, User};
pub use database::{ACQUIRE_TIMEOUT, DatabaseSettings, LOCK_TIMEOUT};
#[cfg(feature = "kafka")]
pub use messaging::Consumers;
pub use service::{ProcessSettings, Service};
#[cfg(feature = "kafka")]
pub use usual::Settings;
