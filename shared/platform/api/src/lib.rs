//! What a service's HTTP handlers are made of: one error type, extractors, pages of a list, and the middleware.

mod error;
mod extract;
mod keys;
pub mod layers;
mod page;
pub mod status;
mod timeout;
mod user;

pub use error::{Error, Result};
pub use extract::{Json, Path, Query};
pub use keys::{IdempotencyKey, OptionalKey};
pub use layers::MAX_PUBLIC_BODY;
pub use page::{List, Page};
pub use pg::Tx;
pub use timeout::InnerTimeout;
pub use user::User;
