//! Benchmarks beside the tools that people would use instead. Each name is a module with one `run`.

mod api;
mod debezium;
mod footprint;
mod frame;
mod gateway;
mod import;
mod inbox;
mod outbox;
mod pgbench;
mod process;
mod report;
mod saga;
mod strangler;

use clap::{Parser, ValueEnum};

use crate::frame::Bench;

/// The inbox and the relays run in this process, and should have the allocator that they have in a service.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// The usual size of `api`, in users. It has ten episodes, ten tracks and a hundred plays for each
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1000..=100_000))]
    users: u32,
    /// Have `footprint` time a cold build and weigh the Docker image too
    #[arg(long)]
    builds: bool,
    /// How the outbox benchmark starts a relay as a process of its own
    #[arg(long, hide = true)]
    relay: Option<outbox::Side>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Name {
    /// Every endpoint at two sizes, and the busy ones beside the bare SQL
    Api,
    /// Memory, CPU at rest and the time to start, beside what we promise
    Footprint,
    /// Beside HAProxy and nginx
    Gateway,
    /// A feed of 5,000 episodes, beside the time that we promise
    Import,
    /// Both relays beside Debezium and a bare producer
    Outbox,
    /// A check that Debezium can take the place of the outbox's relay
    Debezium,
    /// Beside a transaction for each event, and beside the bare SQL
    Inbox,
    /// Orders beside the bare SQL, and the time from an order to its outcome
    Saga,
    /// The backfill, the hand-over under writes, and the proxy beside the gateway
    Strangler,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { names, rounds, seconds, users, builds, relay } = Arguments::parse();
    if let Some(side) = relay {
        return outbox::relay(side).await;
    }
    for name in if names.is_empty() { Name::value_variants() } else { &names } {
        let bench = Bench::new(&format!("{name:?}").to_lowercase(), rounds, seconds)?;
        let rows = match name {
            Name::Api => api::run(&bench, users).await?,
            Name::Footprint => footprint::run(&bench, builds).await?,
            Name::Gateway => gateway::run(&bench).await?,
            Name::Import => import::run(&bench).await?,
            Name::Outbox => outbox::run(&bench).await?,
            Name::Debezium => debezium::run(&bench).await?,
            Name::Inbox => inbox::run(&bench).await?,
            Name::Saga => saga::run(&bench).await?,
            Name::Strangler => strangler::run(&bench).await?,
        };
        if !rows.is_empty() {
            report::publish(&rows, &bench.folder.with_extension("json"))?;
        }
    }
    Ok(())
}
