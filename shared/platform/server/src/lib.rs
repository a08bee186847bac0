//! What every HTTP process needs: an accept loop, problem replies and telemetry.

mod accept;
mod drain;
pub mod headers;
pub mod problem;
mod signal;
mod socket;
mod telemetry;

pub use accept::{MAX_CONNECTIONS, Server, listen, serve};
pub use signal::stop_signal;
pub use telemetry::{Telemetry, join_trace};

/// Here, so that a service runs alike as its own binary and inside `pymusic`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
