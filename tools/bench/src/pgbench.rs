//! The database's own speed at some SQL, with no service around it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// The two sides of a comparison with pgbench.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Ours,
    Pgbench,
}

/// Has each of `clients` run `script` for so many seconds, and returns the runs per second of them all.
pub async fn rate(url: &str, folder: &Path, script: &str, clients: usize, seconds: u64) -> Result<f64> {
    let file = folder.join("pgbench.sql");
    fs::write(&file, script)?;
    let mut pgbench = Command::new("pgbench");
    pgbench.args(["--no-vacuum", "--protocol=prepared"]);
    pgbench.args([format!("--client={clients}"), format!("--time={seconds}")]);
    let output = pgbench.arg("--file").arg(file).arg(url).output().await.context("cannot run pgbench")?;
    ensure!(output.status.success(), "pgbench failed: {}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8(output.stdout)?;
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    Ok(rate.context("pgbench reported no rate")?.parse()?)
}
