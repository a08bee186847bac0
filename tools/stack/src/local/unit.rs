//! One supervised process: it can be started, stopped and paused, and comes back after a crash.

use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::Method;
use servers::{Kafka, Postgres, Process, Signals};

use super::POLL;
use super::environment::Environment;
use operator::Client;

/// Over the nine seconds that a service gives its own work.
const GRACE: Duration = Duration::from_secs(15);
/// A paused service accepts a connection and then says nothing.
const PROBE_LIMIT: Duration = Duration::from_secs(2);
/// A process that keeps crashing is started again no more often than this.
const RESTART_INTERVAL: Duration = Duration::from_secs(3);

pub enum Program {
    Postgres(Box<Postgres>),
    Broker(Arc<Kafka>, usize),
    /// This binary again, with these arguments. `internal` calls its internal listener.
    Serve {
        binary: PathBuf,
        arguments: Vec<std::ffi::OsString>,
        environment: Environment,
        log: PathBuf,
        internal: Client,
    },
}

pub struct Unit {
    pub name: &'static str,
    /// Which of the units with this name it is, from 1.
    pub number: usize,
    program: Program,
    /// Empty while it is meant to be down.
    run: Mutex<Option<Run>>,
}

struct Run {
    process: Process,
    overrides: Environment,
    started: Instant,
    is_paused: bool,
}

impl Unit {
    pub fn new(name: &'static str, number: usize, program: Program) -> Self {
        Self { name, number, program, run: Mutex::default() }
    }

    pub fn label(&self) -> String {
        format!("{}.{}", self.name, self.number)
    }

    /// Its process id and whether it is paused, if it runs.
    pub fn state(&self) -> Option<(u32, bool)> {
        let mut run = self.run();
        let run = run.as_mut()?;
        run.process.exit_status().is_none().then(|| (run.process.id(), run.is_paused))
    }

    /// Makes it run, with `overrides` on top of its usual settings, and waits until it is ready.
    pub async fn start(&self, overrides: &Environment) -> Result<()> {
        if self.state().is_none() || self.run().as_ref().is_some_and(|run| run.overrides != *overrides) {
            self.stop().await;
            self.launch(&mut self.run(), overrides.clone())?;
        }
        self.set_paused(false);
        let started = Instant::now();
        while !self.is_ready().await {
            self.check_start(started)?;
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Lets it finish its work. Returns how it ended, unless it was down or had to be killed.
    pub async fn stop(&self) -> Option<ExitStatus> {
        let run = self.run().take()?;
        run.process.stop(GRACE).await
    }

    pub fn kill(&self) {
        self.run().take();
    }

    pub fn set_paused(&self, is_paused: bool) {
        if let Some(run) = self.run().as_mut().filter(|run| run.is_paused != is_paused) {
            if is_paused {
                run.process.pause()
            } else {
                run.process.resume()
            }
            run.is_paused = is_paused;
        }
    }

    /// Starts it again if it has ended without being told to.
    pub fn revive(&self) -> Result<()> {
        let mut slot = self.run();
        if let Some(run) = slot.as_mut().filter(|run| run.started.elapsed() > RESTART_INTERVAL)
            && let Some(status) = run.process.exit_status()
        {
            eprintln!("{0} ended ({status}), and is started again. See `pymusic logs {0}`.", self.label());
            run.started = Instant::now();
            let overrides = run.overrides.clone();
            self.launch(&mut slot, overrides)?;
        }
        Ok(())
    }

    /// A start that fails is reported, and not repeated behind the user's back.
    fn check_start(&self, started: Instant) -> Result<()> {
        let mut slot = self.run();
        let run = slot.as_mut().with_context(|| format!("{} was stopped while starting", self.label()))?;
        run.process.check_start(started).inspect_err(|_| *slot = None)
    }

    fn launch(&self, slot: &mut Option<Run>, overrides: Environment) -> Result<()> {
        let process = match &self.program {
            Program::Postgres(postgres) => postgres.spawn()?,
            Program::Broker(kafka, index) => kafka.spawn(*index)?,
            Program::Serve { binary, arguments, environment, log, .. } => {
                let mut command = Command::new(binary);
                command.arg("serve").args(arguments).stdin(Stdio::null());
                command.env_clear().envs(environment).envs(&overrides);
                Process::spawn(self.name, command, log, Signals::default())?
            }
        };
        *slot = Some(Run { process, overrides, started: Instant::now(), is_paused: false });
        Ok(())
    }

    async fn is_ready(&self) -> bool {
        match &self.program {
            Program::Postgres(postgres) => postgres.is_ready().await,
            Program::Broker(kafka, index) => kafka.is_ready(*index).await,
            Program::Serve { internal, .. } => {
                let reply = internal.request(Method::GET, "/health").timeout(PROBE_LIMIT).send().await;
                reply.is_ok_and(|reply| reply.status().is_success())
            }
        }
    }

    fn run(&self) -> MutexGuard<'_, Option<Run>> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
