//! The operator's commands, a file each. They call only the gateway, so they work on any deployment.

mod client;
mod dead_letters;
mod deployment;
mod import;
mod mails;
mod sagas;
mod stats;
mod status;
mod strangler;
mod trace;

use anyhow::Result;
use clap::Subcommand;

pub use client::{Client, Refusal, SignIn};
pub use deployment::{ADMIN_EMAIL, Deployment};
pub use status::print_status;

#[derive(Subcommand)]
pub enum Command {
    /// Show the events that a request caused, and who has handled each
    Trace {
        /// The `x-request-id` header of any reply
        request_id: String,
    },
    /// List, show, replay and discard the events that a consumer has given up on
    DeadLetters {
        #[command(subcommand)]
        action: Option<dead_letters::Action>,
    },
    /// List, retry and discard the mail that is not going out
    Mails {
        #[command(subcommand)]
        action: Option<mails::Action>,
    },
    /// List, show and retry the orders' sagas
    Sagas {
        #[command(subcommand)]
        action: Option<sagas::Action>,
    },
    /// Rebuild the artists' statistics
    #[command(subcommand)]
    Stats(stats::Stats),
    /// Watch the slices, and move them out of the monolith and back
    #[command(subcommand)]
    Strangler(strangler::Strangler),
    /// Import a podcast from its RSS feed
    Import(import::Import),
}

impl Command {
    pub async fn run(self, deployment: &Deployment) -> Result<()> {
        match self {
            Self::Trace { request_id } => trace::run(&request_id, deployment).await,
            Self::DeadLetters { action } => dead_letters::run(action, &deployment.admin().await?).await,
            Self::Mails { action } => mails::run(action, &deployment.admin().await?).await,
            Self::Sagas { action } => sagas::run(action, deployment).await,
            Self::Stats(stats) => stats.run(deployment).await,
            Self::Strangler(slices) => slices.run(deployment).await,
            Self::Import(import) => import.run(deployment).await,
        }
    }
}

/// Prints rows under a header, in columns as wide as their widest cell.
pub fn print_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = [header.map(str::to_uppercase)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        println!("{}", line.trim_end());
    }
}

/// Escapes control characters. A broken record or a server's reply could hold a terminal's escape codes.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|char| if char.is_control() { char.escape_default().to_string() } else { char.into() })
        .collect()
}
