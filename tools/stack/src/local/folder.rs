//! One supervisor to a folder. It holds a lock, which the kernel frees however it ends, so no stale file misleads.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::POLL;
use crate::{Stack, write_private};

const LOCK: &str = "supervisor.lock";
/// A supervisor that was just killed holds the lock until it is gone, and other commands take it for an instant.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
/// More than the grace periods of the gateway, the services and the servers together.
const STOP_LIMIT: Duration = Duration::from_secs(90);

/// Creates the stack's folder, or one within it, that nobody else may look into.
/// The user may have made the outer one, and left it open.
pub fn create(dir: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    created.with_context(|| format!("cannot create {}", dir.display()))
}

/// Makes this process the folder's supervisor, for as long as it keeps the file. Also says whether the supervisor
/// before it was killed.
pub async fn claim(dir: &Path) -> Result<(File, bool)> {
    let lock = File::options().create(true).append(true).open(dir.join(LOCK));
    let mut lock = lock.with_context(|| format!("cannot write in {}", dir.display()))?;
    let started = Instant::now();
    while lock.try_lock().is_err() {
        ensure!(
            started.elapsed() < LOCK_TIMEOUT,
            "a stack already runs in {}. Stop it with `pymusic down`, or give this one its own --dir and --base-port",
            dir.display()
        );
        tokio::time::sleep(POLL).await;
    }
    lock.set_len(0)?;
    // Remove a killed supervisor's file before we write our process id, or other commands would take that file for
    // ours.
    let follows_a_kill = Stack::forget(dir);
    lock.write_all(std::process::id().to_string().as_bytes())?;
    Ok((lock, follows_a_kill))
}

/// The process that runs the stack in `dir`, if one does.
pub fn supervisor_of(dir: &Path) -> Option<Pid> {
    let mut lock = File::open(dir.join(LOCK)).ok()?;
    lock.try_lock_shared().err()?;
    let mut id = String::new();
    lock.read_to_string(&mut id).ok()?;
    id.parse().ok().map(Pid::from_raw)
}

/// How many brokers have data in the folder.
pub fn brokers(dir: &Path) -> Option<u16> {
    fs::read_to_string(dir.join("kafka/brokers")).ok()?.parse().ok()
}

/// Fixes the number of brokers, which a cluster with a static list of voters cannot change.
pub fn keep_brokers(dir: &Path, count: u16) -> Result<()> {
    let before = brokers(dir).unwrap_or(count);
    ensure!(
        before == count,
        "this folder's Kafka was made with --brokers {before}. For {count}, use another --dir"
    );
    create(&dir.join("kafka"))?;
    write_private(&dir.join("kafka/brokers"), &count.to_string())
}

/// `pymusic down`: asks the supervisor to stop, and waits until it has.
pub async fn down(dir: &Path) -> Result<()> {
    let Some(supervisor) = supervisor_of(dir) else {
        println!("No stack runs in {}.", dir.display());
        return Ok(());
    };
    kill(supervisor, Signal::SIGTERM).context("cannot stop the stack")?;
    // It may have been suspended with Ctrl-Z, or be gone already.
    let _ = kill(supervisor, Signal::SIGCONT);
    let started = Instant::now();
    while supervisor_of(dir) == Some(supervisor) {
        ensure!(
            started.elapsed() < STOP_LIMIT,
            "the stack does not stop. `kill -9 {supervisor}` ends all of it"
        );
        tokio::time::sleep(POLL).await;
    }
    println!("Stopped. The data stays in {}.", dir.display());
    Ok(())
}
