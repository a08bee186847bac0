//! Benchmarks beside the tools that people would use instead. Each name is a module with one `run`.

mod frame;
mod gateway;
mod process;
mod report;

use clap::{Parser, ValueEnum};

use crate::frame::Bench;

/// Runs Py.Music's parts beside their peers, prints the ratios and writes target/bench/NAME.json.
#[derive(Parser)]
struct Arguments {
    /// What to measure; all if none is named
    names: Vec<Name>,
    /// How often each side runs. The median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// How long a timed run lasts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Name {
    /// Beside HAProxy and nginx
    Gateway,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { names, rounds, seconds } = Arguments::parse();
    for name in if names.is_empty() { Name::value_variants() } else { &names } {
        let bench = Bench::new(&format!("{name:?}").to_lowercase(), rounds, seconds)?;
        let rows = match name {
            Name::Gateway => gateway::run(&bench).await?,
        };
        report::publish(&rows, &bench.folder.with_extension("json"))?;
    }
    Ok(())
}
