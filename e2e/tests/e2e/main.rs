//! The end-to-end suite: one module for each feature, all through the gateway of one shared stack.
//!
//! Tests that kill or freeze a process sit in modules called `crashes`. Each of them runs alone, and only on the
//! local stack.

mod accounts;
mod audit;
mod bad_input;
mod browser;
mod catalogue;
mod copies;
mod creates;
mod dead_letters;
mod docs;
mod documents;
mod feeds;
mod gateway;
mod home;
mod lost_events;
mod mails;
mod media;
mod notifications;
mod orders;
mod overload;
mod payments;
mod playlists;
mod plays;
mod podcasts;
mod releases;
mod remote;
mod stack;
mod stats;
mod strangler;
mod subscriptions;
mod tour;
mod tracing;

/// The checkout.
fn root() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
