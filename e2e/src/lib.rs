//! The harness of the end-to-end suite: a running system, and people who call it through the gateway.
//!
//! Anything that goes wrong here panics, which fails the test that asked.

mod client;
mod mail;
mod stack;
mod steps;
mod system;

pub use client::{Call, Client, Reply};
pub use mail::Mail;
pub use stack::binary;
pub use steps::{User, id};
pub use system::System;
pub use testkit::eventually;
