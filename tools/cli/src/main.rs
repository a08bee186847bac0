//! `pymusic`: runs Py.Music without Docker, and operates it.

mod audit;
mod compose;
mod local;
mod operate;
mod serve;
mod stack;
mod tour;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::local::Order;

/// Runs Py.Music, a music service made of microservices, and operates it. Start with `pymusic up`.
#[derive(Parser)]
#[command(name = "pymusic", version)]
struct Cli {
    /// The stack's data folder
    #[arg(long, global = true, env = "PYMUSIC_DIR", default_value = ".pymusic")]
    dir: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start PostgreSQL, Kafka and every service
    Up(local::Up),
    /// Stop everything, and keep the data
    Down,
    /// Show what the processes have written
    Logs(local::Logs),
    #[command(flatten)]
    Order(Order),
    #[command(flatten)]
    Operate(operate::Command),
    /// Watch each pattern at work on the running stack
    Tour(tour::Options),
    /// Run one service in the foreground
    Serve(serve::Serve),
    /// Print a completion script for a shell
    #[command(after_help = "In bash: source <(pymusic completions bash)")]
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    #[command(subcommand, hide = true)]
    Compose(compose::Step),
}

fn main() -> ExitCode {
    end_quietly_on_a_closed_pipe();
    let Cli { dir, command } = Cli::parse();
    match run(&dir, command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pymusic: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(dir: &Path, command: Command) -> Result<()> {
    let dir = &std::path::absolute(dir)?;
    match command {
        Command::Up(up) => block_on(up.run(dir)),
        Command::Down => block_on(local::down(dir)),
        Command::Logs(logs) => logs.run(dir),
        Command::Order(order) => block_on(order.send(dir)),
        Command::Operate(command) => block_on(command.run(dir)),
        Command::Tour(tour) => block_on(tour.run(dir)),
        Command::Serve(serve) => serve.run(),
        Command::Compose(step) => block_on(step.run(dir)),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "pymusic", &mut std::io::stdout());
            Ok(())
        }
    }
}

/// The runtime is made here and not around `main`, because the gateway makes threads of its own.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(work)
}

/// `println!` panics when its reader has gone, as in `pymusic status | head`. Other tools just end.
fn end_quietly_on_a_closed_pipe() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic
            .payload_as_str()
            .is_some_and(|text| text.starts_with("failed printing to stdout: Broken pipe"))
        {
            std::process::exit(1);
        }
        report(panic);
    }));
}
