//! `pymusic`: runs Py.Music without Docker, and operates it.

mod serve;
mod target;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use stack::Stack;

use crate::target::Target;

/// The same as in each service's own binary, so that `pymusic serve` performs alike.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Py.Music, a music service made of microservices, and operates it. Start with `pymusic up`.
#[derive(Parser)]
#[command(name = "pymusic", version)]
struct Cli {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start PostgreSQL, Kafka and every service
    Up(stack::Up),
    /// Stop everything, and keep the data
    Down,
    /// Show what the processes have written
    Logs(stack::Logs),
    #[command(flatten)]
    Control(stack::Control),
    /// Show what runs, lag, dead letters, stuck sagas and unsent mail, and a local stack's sign-in
    Status {
        /// Print JSON. For a local stack: its addresses, secrets and process ids, even while services are down
        #[arg(long)]
        json: bool,
    },
    #[command(flatten)]
    Operate(operator::Command),
    /// Check across all services that nothing is lost, doubled or left unfinished
    Audit(audit::Audit),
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
    Compose(stack::compose::Step),
}

fn main() -> ExitCode {
    end_quietly_on_a_closed_pipe();
    let Cli { target, command } = Cli::parse();
    match run(&target, command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("pymusic: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(target: &Target, command: Command) -> Result<()> {
    let folder = || target.folder_with_notice();
    match command {
        // The process that `--detach` starts would print the notice a second time.
        Command::Up(up) if up.detached => block_on(up.run(&target.folder()?)),
        Command::Up(up) => block_on(up.run(&folder()?)),
        Command::Down => block_on(stack::down(&folder()?)),
        Command::Logs(logs) => logs.run(&folder()?),
        Command::Control(control) => block_on(control.send(&folder()?)).map(|reply| println!("{reply}")),
        Command::Status { json } => match target.remote()? {
            Some(deployment) => block_on(operator::print_status(&deployment, json)),
            None => block_on(Stack::running(&target.folder()?)?.print_status(json)),
        },
        Command::Operate(command) => block_on(command.run(&target.deployment()?)),
        Command::Audit(audit) => block_on(audit.run(&target.deployment()?)),
        Command::Tour(tour) => block_on(tour.run(&folder()?)),
        Command::Serve(serve) => target.refuse_url().and_then(|()| serve.run()),
        Command::Compose(step) => block_on(step.run(&target.folder()?)),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "pymusic", &mut std::io::stdout());
            Ok(())
        }
    }
}

/// The runtime is made here and not around `main`, because the gateway makes threads of its own.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}

/// `println!` panics when its reader has gone, as in `pymusic status | head`. Other tools just end.
fn end_quietly_on_a_closed_pipe() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        if message.starts_with("failed printing to stdout: Broken pipe") {
            std::process::exit(1);
        }
        report(panic);
    }));
}
