//! The commands that work through the gateway, and so on any stack. Each has a file of its own.

mod client;
mod dead_letters;
mod import;
mod mails;
mod sagas;
mod stats;
mod status;
mod strangler;
mod trace;

use std::path::Path;

use anyhow::Result;
use clap::Subcommand;

use crate::stack::Stack;
pub use client::{Client, Refusal};

#[derive(Subcommand)]
pub enum Command {
    /// Show what runs, the admin's sign-in, lag, dead letters, stuck sagas and unsent mail
    Status(status::Status),
    /// Show the events that a request caused, and who has handled each
    Trace(trace::Trace),
    /// List, show, replay and discard the events that a consumer has given up on
    DeadLetters(dead_letters::DeadLetters),
    /// List, retry and discard the mail that is not going out
    Mails(mails::Mails),
    /// List, show and retry the orders' sagas
    Sagas(sagas::Sagas),
    /// Rebuild the artists' statistics
    #[command(subcommand)]
    Stats(stats::Stats),
    /// Watch the slices, and move them out of the monolith and back
    Strangler(strangler::Strangler),
    /// Import a podcast from its RSS feed
    Import(import::Import),
    /// Check across all services that nothing is lost, doubled or left unfinished
    Audit(crate::audit::Audit),
}

impl Command {
    pub async fn run(self, dir: &Path) -> Result<()> {
        let stack = Stack::running(dir)?;
        match self {
            Self::Status(status) => status.run(&stack).await,
            Self::Trace(trace) => trace.run(&stack).await,
            Self::DeadLetters(letters) => letters.run(&stack).await,
            Self::Mails(mails) => mails.run(&stack).await,
            Self::Sagas(sagas) => sagas.run(&stack).await,
            Self::Stats(stats) => stats.run(&stack).await,
            Self::Strangler(slices) => slices.run(&stack).await,
            Self::Import(import) => import.run(&stack).await,
            Self::Audit(audit) => audit.run(&stack).await,
        }
    }
}

/// Prints rows under a header, in columns as wide as their widest cell.
fn print_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = [header.map(str::to_uppercase)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        println!("{}", line.trim_end());
    }
}

/// A broken record or a server's reply can hold anything, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.chars()
        .map(|char| if char.is_control() { char.escape_default().to_string() } else { char.into() })
        .collect()
}
