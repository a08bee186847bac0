//! The fault run: simulated people use a stack while its parts are broken, and then nothing may be lost or doubled.
//!
//! Start at [`Run`]. An unexpected reply, or a wait that times out, panics as it would in a test.
//! The run catches the panic, and reports it as a violation.

mod calls;
mod faults;
mod kafka;
mod network;
mod people;
mod record;
mod recovery;
mod report;
mod run;
mod schedule;

pub use record::Record;
pub use report::Report;
pub use run::{Options, Run};
