//! The program behind `./dev chaos`. It exits with 1 if the run finds a violation.

use std::process::ExitCode;

use chaos::{Options, Run};
use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut run = Run::start(Options::parse()).await;
    let report = run.carry_out().await;
    println!("\n{report}");
    if report.violations.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("The stack's data and logs are kept in {}", run.keep().await.display());
    ExitCode::FAILURE
}
