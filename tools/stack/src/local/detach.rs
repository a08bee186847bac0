//! `pymusic up --detach`: starts the supervisor in the background, and shows its output until it is ready.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{POLL, folder};
use crate::Stack;

pub async fn start(dir: &Path) -> Result<()> {
    let interrupted = server::stop_signal()?;
    let path = dir.join("logs/supervisor.log");
    let log = File::options().create(true).append(true).open(&path)?;
    let mut output = File::open(&path)?;
    output.seek(SeekFrom::End(0))?;

    let mut child = Command::new(std::env::current_exe()?)
        .arg0(std::env::args_os().next().unwrap_or_default())
        .args(std::env::args_os().skip(1))
        .arg("--detached")
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let id = Pid::from_raw(child.id().cast_signed());
    loop {
        let ended = child.try_wait()?;
        let is_ready =
            folder::supervisor_of(dir) == Some(id) && Stack::running(dir).is_ok_and(|stack| stack.ready);
        io::copy(&mut output, &mut io::stdout())?;
        if is_ready {
            return Ok(());
        }
        ensure!(ended.is_none(), "the stack did not start");
        if interrupted.is_cancelled() {
            kill(id, Signal::SIGTERM)?;
        }
        tokio::time::sleep(POLL).await;
    }
}
