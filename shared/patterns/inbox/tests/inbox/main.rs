//! The inbox's promises, on a real broker and a real database.

#[macro_use]
mod world;

mod any_mix;
mod dead_letters;
mod derived_ids;
mod once;
mod order;
mod outages;
mod positions;
mod unreadable;
mod without_inbox;
