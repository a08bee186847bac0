//! Cleans up after this process if it is killed, when no destructor runs.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell script that runs if this process ends, even by SIGKILL, before the value is dropped.
///
/// The shell waits on a pipe that only this process holds, and that the kernel closes when it ends.
pub struct Lifeline(Child);

impl Lifeline {
    /// The script gets `argument` as `$1`.
    pub fn new(script: &str, argument: impl AsRef<OsStr>) -> io::Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; {script}"), "lifeline"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C signals the terminal's whole process group, and the shell must survive it.
            .process_group(0)
            .spawn()
            .map(Self)
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
