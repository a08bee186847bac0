//! A private PostgreSQL and Apache Kafka, as child processes. `pymusic up` and the tests both start them here.

mod kafka;
mod lifeline;
mod postgres;
mod process;

pub use kafka::{Broker, Kafka, jars, java};
pub use lifeline::Lifeline;
pub use postgres::Postgres;
pub use process::{Process, Signals};

/// The major version in a line such as `initdb (PostgreSQL) 18.1` or `openjdk 21.0.5`.
fn first_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}
