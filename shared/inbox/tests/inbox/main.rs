//! The inbox's promises, on a real broker and a real database.

#[macro_use]
mod world;

mod any_mix;
mod dead_letters;
mod once;
mod order;
mod outages;
mod without_inbox;
