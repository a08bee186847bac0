//! The gateway as a program of its own.

use std::path::PathBuf;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An API gateway: routes, tokens and rate limits. SIGHUP reloads the settings, and SIGTERM drains.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The settings, in TOML
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

fn main() -> anyhow::Result<()> {
    gateway::run(&Arguments::parse().config)
}
