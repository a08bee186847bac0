//! A child process that writes to a log file and never outlives its owner.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Lifeline;

/// How long a start may take. A JVM on a busy laptop needs a good part of it.
const START_TIMEOUT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(50);
/// How much of a log goes into an error: enough for the last error and its causes.
const LOG_TAIL_BYTES: u64 = 2000;

/// How a program wants to be ended.
#[derive(Clone, Copy)]
pub struct Signals {
    /// Finish the work in hand, then exit.
    pub graceful: Signal,
    /// Exit now.
    pub immediate: Signal,
}

impl Default for Signals {
    fn default() -> Self {
        Self { graceful: Signal::SIGTERM, immediate: Signal::SIGKILL }
    }
}

/// A running program. It is killed when this is dropped, and when the owning process dies.
pub struct Process {
    name: String,
    child: Child,
    signals: Signals,
    log: PathBuf,
    log_start: u64,
    lifeline: Option<Lifeline>,
}

impl Process {
    /// Starts `command`, and appends all its output to the file `log`.
    pub fn spawn(name: &str, mut command: Command, log: &Path, signals: Signals) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log);
        let output = output.with_context(|| format!("cannot write {}", log.display()))?;
        let log_start = output.metadata()?.len();
        // The child gets a process group of its own, so Ctrl-C reaches only us, and we stop the children in order.
        command.stdout(output.try_clone()?).stderr(output).process_group(0);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let mut process =
            Self { name: name.into(), child, signals, log: log.into(), log_start, lifeline: None };

        let immediate = signals.immediate.as_str().trim_start_matches("SIG");
        let script = format!("kill -s {immediate} $1; kill -s CONT $1 $(pgrep -P $1)");
        process.lifeline = Some(Lifeline::new(&script, process.id().to_string())?);
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok().flatten()?;
        // The kernel may now give this id to another process, which the lifeline must not kill.
        self.lifeline = None;
        Some(status)
    }

    /// Waits until `is_ready` says so, or [`Process::check_start`] fails.
    pub async fn wait_until<F: Future<Output = bool>>(&mut self, is_ready: impl Fn() -> F) -> Result<()> {
        let started = Instant::now();
        while !is_ready().await {
            self.check_start(started)?;
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Fails, with the end of the log, if a process that is not ready yet has exited or has taken too long.
    pub fn check_start(&mut self, started: Instant) -> Result<()> {
        if let Some(status) = self.exit_status() {
            bail!(self.explain(&format!("ended while starting ({status})")));
        }
        ensure!(
            started.elapsed() < START_TIMEOUT,
            self.explain(&format!("is not ready after {START_TIMEOUT:?}"))
        );
        Ok(())
    }

    /// Waits for a program that does one job and exits. Fails, with the end of the log, unless it succeeds.
    pub async fn finish(mut self) -> Result<()> {
        let status = self.wait(START_TIMEOUT).await;
        ensure!(status.is_some_and(|status| status.success()), self.explain("failed"));
        Ok(())
    }

    /// Asks it to end, and kills it after `grace`. Returns how it ended if it did so by itself.
    pub async fn stop(mut self, grace: Duration) -> Option<ExitStatus> {
        self.resume();
        self.signal(self.signals.graceful);
        self.wait(grace).await
    }

    /// SIGSTOP, for it and its children.
    pub fn pause(&mut self) {
        self.signal_with_children(Signal::SIGSTOP);
    }

    /// SIGCONT, for it and its children.
    pub fn resume(&mut self) {
        self.signal_with_children(Signal::SIGCONT);
    }

    /// What happened to the process, then the last lines that it wrote.
    fn explain(&self, what_happened: &str) -> String {
        let tail = self.log_tail().unwrap_or_default();
        format!("{} {what_happened}. The end of {}:\n{}", self.name, self.log.display(), tail.trim_end())
    }

    async fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        while self.exit_status().is_none() && started.elapsed() < limit {
            tokio::time::sleep(POLL).await;
        }
        self.exit_status()
    }

    fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            let _ = kill(Pid::from_raw(self.id().cast_signed()), signal);
        }
    }

    /// PostgreSQL's children each lead a session of their own, so a signal to the group would miss them.
    fn signal_with_children(&mut self, signal: Signal) {
        if self.exit_status().is_some() {
            return;
        }
        // Stop it first, so that it cannot start another child after we have listed them.
        self.signal(Signal::SIGSTOP);
        let listed = Command::new("pgrep").args(["-P", &self.id().to_string()]).output();
        let children = listed.map(|listed| listed.stdout).unwrap_or_default();
        for child in String::from_utf8_lossy(&children).lines().filter_map(|id| id.parse().ok()) {
            let _ = kill(Pid::from_raw(child), signal);
        }
        self.signal(signal);
    }

    fn log_tail(&self) -> std::io::Result<String> {
        let mut log = File::open(&self.log)?;
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES).max(self.log_start)))?;
        let mut tail = Vec::new();
        log.read_to_end(&mut tail)?;
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal_with_children(Signal::SIGKILL);
        let _ = self.child.wait();
    }
}
