#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod action;
mod attempt;
mod definition;
mod drive;
mod execution;
mod operate;
mod orchestrator;
mod progress;
mod store;

pub use action::{Outcome, StepError, StepResult, Tx};
pub use definition::Saga;
pub use operate::{Counts, Report, counts, find, list, retry};
pub use orchestrator::{Orchestrator, Settings};
pub use progress::{Direction, Ending, Entry, State, TIMED_OUT};
pub use store::{migrate, migrations};
