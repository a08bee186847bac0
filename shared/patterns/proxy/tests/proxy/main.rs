//! The proxy, between a real client and upstreams that say exactly the bytes that a test needs.

mod failures;
mod messages;
mod streams;
mod wire;
