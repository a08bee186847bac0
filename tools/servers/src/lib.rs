//! A private PostgreSQL and Apache Kafka, as child processes. `pymusic up` and the tests both start them here.

mod kafka;
mod lifeline;
mod postgres;
mod process;

pub use kafka::{Broker, Kafka, jars, java};
pub use lifeline::Lifeline;
pub use postgres::Postgres;
pub use process::{Process, Signals};

/// The major version in what `program --version` prints, such as `initdb (PostgreSQL) 18.1` or `openjdk 21.0.5`.
fn major_version(program: &std::path::Path) -> Option<u32> {
    let output = std::process::Command::new(program).arg("--version").output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}
