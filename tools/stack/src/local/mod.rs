//! Running a stack without Docker. `pymusic up` is the supervisor: the parent of every other process.

mod control;
mod detach;
mod environment;
mod folder;
mod logs;
mod options;
mod plan;
mod ports;
mod supervisor;
mod unit;
mod up;

pub use control::Control;
pub use folder::{down, supervisor_of};
pub use logs::Logs;
pub use options::Up;
pub use up::quoted;

/// Between two looks at something that is about to happen.
const POLL: std::time::Duration = std::time::Duration::from_millis(50);
