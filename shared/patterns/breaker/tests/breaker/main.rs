//! The breaker, on a paused clock.

mod histories;
mod states;
