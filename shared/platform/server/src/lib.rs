//! What every HTTP process needs: an accept loop, problem replies and telemetry.

mod accept;
mod drain;
pub mod headers;
mod open_files;
pub mod problem;
mod signal;
mod socket;
mod telemetry;

pub use accept::{MAX_CONNECTIONS, Server, listen};
pub use open_files::raise_open_file_limit;
pub use signal::stop_signal;
pub use telemetry::{Telemetry, join_trace};
