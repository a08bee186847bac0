//! A three-step saga on real PostgreSQL, with participants that fail as each test tells them to.

mod control;
mod deadlines;
mod operators;
mod outcomes;
mod releases;
mod replicas;
mod trips;
mod world;
