//! Real servers and network faults for tests.
//!
//! Servers start on first use and die with the test process, however it ends. Anything that goes wrong here
//! panics, which fails the test that asked.

mod kafka;
mod kafka_proxy;
mod link;
mod postgres;
mod scratch;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use kafka::{Kafka, records};
pub use kafka_proxy::KafkaProxy;
pub use link::Link;
pub use postgres::{Database, Postgres};
pub use scratch::Scratch;

/// Far more than anything needs, so that a busy machine fails no test.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Polls `look` until `accept` is true of its result, and returns that. After a minute it panics with the last result.
pub async fn eventually<T: Debug, F: Future<Output = T>>(
    mut look: impl FnMut() -> F,
    mut accept: impl FnMut(&T) -> bool,
) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        let seen = look().await;
        if accept(&seen) {
            return seen;
        }
        assert!(started.elapsed() < WAIT_TIMEOUT, "after {WAIT_TIMEOUT:?}, still: {seen:#?}");
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
