//! A running stack, driven through the `pymusic` command as a user would drive it.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use servers::Lifeline;
use testkit::Scratch;

pub(crate) struct Stack {
    /// `None` for a stack that was running already, which `pymusic` finds by itself.
    own: Option<(Lifeline, Scratch)>,
}

impl Stack {
    /// The stack that the tests share. With `PYMUSIC_E2E_STACK` set, it is the one that runs already.
    pub(crate) fn shared() -> Self {
        if env::var_os("PYMUSIC_E2E_STACK").is_some() {
            return Self { own: None };
        }
        Self::start(&["--replicas", "2"], &[])
    }

    pub(crate) fn start(flags: &[&str], settings: &[(&str, &str)]) -> Self {
        let scratch = Scratch::new();
        let down = format!(r#"'{}' down --dir "$1"; rm -rf "$1""#, binary().display());
        let port = scratch.base_port().to_string();
        let stack = Self { own: Some((Lifeline::new(&down, scratch.path()).expect("a shell"), scratch)) };
        // The limits have tests of their own, and here every user comes from one address.
        let up = [&["up", "--detach", "--base-port", &port, "--rate-limit", "100000"], flags].concat();
        succeeded(stack.command(&up).envs(settings.iter().copied()).output().expect("pymusic runs"));
        stack
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        // A developer's shell may point the operator's commands at a real deployment.
        command.env_remove("PYMUSIC_URL").env_remove("PYMUSIC_URL_FILE");
        command.args(arguments).envs(self.own.iter().map(|(_, scratch)| ("PYMUSIC_DIR", scratch.path())));
        command
    }

    pub(crate) fn status(&self) -> Value {
        let status = succeeded(self.command(&["status", "--json"]).output().expect("pymusic runs"));
        serde_json::from_str(&status).expect("the status is JSON")
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if self.own.is_some() {
            let _ = self.command(&["down"]).output();
        }
    }
}

#[track_caller]
pub(crate) fn succeeded(output: Output) -> String {
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "pymusic failed:\n{printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}

/// The one that cargo built beside this program, or else the one on the PATH.
pub fn binary() -> PathBuf {
    let program = env::current_exe().expect("the program has a path");
    let mut nearby = program.ancestors().skip(1).take(2).map(|folder| folder.join("pymusic"));
    nearby.find(|path| path.is_file()).unwrap_or_else(|| "pymusic".into())
}
