//! The fault run: simulated people use a stack while its parts are broken, and then nothing may be lost or doubled.
//!
//! Start at [`Run`]. As in the end-to-end harness, a reply that makes no sense or a wait that does not end
//! panics. The run reports that as a violation.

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
