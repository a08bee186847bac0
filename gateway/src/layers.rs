//! The layers of the [stack](crate::stack). One passes what it learns to the next in the request's extensions.

pub mod auth;
pub mod client;
pub mod cors;
pub mod forward;
pub mod ip_limit;
pub mod log;
pub mod metrics;
pub mod route;
pub mod trace;
pub mod upstream_headers;
pub mod user_limit;
