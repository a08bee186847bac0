//! What every HTTP process needs: an accept loop, problem replies and telemetry.

mod accept;
pub mod problem;
mod signal;
mod telemetry;

pub use accept::{listen, serve};
pub use signal::stop_signal;
pub use telemetry::Telemetry;
