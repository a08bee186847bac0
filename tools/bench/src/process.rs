//! Where a process runs and what it has used, as Linux reports it.

use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;

use anyhow::{Context, Result};

/// The unit of the times in /proc, on every architecture that we run on.
const TICKS_PER_SECOND: f64 = 100.0;

/// A command that runs on the first (0) or the second (1) of the cores that we may use.
pub fn on_core(core: usize, program: impl AsRef<OsStr>) -> Result<Command> {
    let allowed = status("self", "Cpus_allowed_list")?;
    let ranges = allowed.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    });
    let core = ranges.flatten().nth(core).context("this benchmark needs two cores")?;
    let mut command = Command::new("taskset");
    command.arg("-c").arg(core.to_string()).arg(program);
    // Servers are installed in /usr/sbin, which is not on every user's PATH.
    command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
    Ok(command)
}

/// User and system time together, of all its threads.
pub fn cpu_seconds(id: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    let (_, after_name) = stat.rsplit_once(") ").context("/proc has a form that we do not know")?;
    let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// The most resident memory that it has had.
pub fn peak_megabytes(id: u32) -> Result<f64> {
    Ok(status(&id.to_string(), "VmHWM")?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// Its memory now, with each shared page divided among those who share it.
pub fn proportional_megabytes(id: u32) -> Result<f64> {
    let sizes = fs::read_to_string(format!("/proc/{id}/smaps_rollup"))?;
    let size = sizes.lines().find_map(|line| line.strip_prefix("Pss:")?.trim().strip_suffix(" kB"));
    Ok(size.context("/proc has no Pss")?.parse::<f64>()? / 1024.0)
}

pub fn parent(id: u32) -> Result<u32> {
    Ok(status(&id.to_string(), "PPid")?.parse()?)
}

/// These processes and their children.
pub fn family(ids: &[u32]) -> Result<Vec<u32>> {
    let all = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(all.filter(|id| ids.contains(id) || parent(*id).is_ok_and(|parent| ids.contains(&parent))).collect())
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

fn status(process: &str, field: &str) -> Result<String> {
    let status =
        fs::read_to_string(format!("/proc/{process}/status")).context("the benchmarks need Linux")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("/proc has no {field}"))?.trim().to_owned())
}
