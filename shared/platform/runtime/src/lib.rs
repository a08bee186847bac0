//! What every Py.Music service does alike, so that its own `lib.rs` shows only what is particular to it.
//!
//! Start at [`Service`]. Handlers use [`Error`], the extractors and [`Client`].

mod bulkhead;
mod client;
mod consumers;
mod database;
mod dead_letters;
mod error;
mod extract;
mod faults;
mod idempotency_keys;
mod input;
mod kafka;
mod keys;
mod layers;
mod messaging;
mod page;
mod retention;
mod service;
pub mod settings;
mod slices;
mod status;
mod token;
mod user;

pub use bulkhead::Bulkhead;
pub use client::{CallError, Client};
pub use consumers::Consumers;
pub use database::Tx;
pub use error::{Error, Result};
pub use extract::{Created, Json, Path, Query};
pub use input::{Amount, Description, Price, Title};
pub use keys::{IdempotencyKey, OptionalKey};
pub use layers::MAX_PUBLIC_BODY;
pub use page::{List, Page};
pub use service::Service;
pub use settings::PublicUrl;
pub use token::Token;
pub use user::User;
