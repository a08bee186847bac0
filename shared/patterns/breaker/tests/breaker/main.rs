//! The breaker, on a paused clock.

mod bulkheads;
mod histories;
mod replicas;
mod states;
