//! `pymusic up`: lays the stack out, starts it tier by tier, and looks after it until it is told to stop.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::signal::unix::{SignalKind, signal};

use super::plan::Plan;
use super::supervisor::{Supervisor, Tier};
use super::{Up, control, detach, folder};
use crate::{Secrets, Stack, databases, sample};

impl Up {
    pub async fn run(self, dir: &Path) -> Result<()> {
        folder::create(&dir.join("logs"))?;
        if self.detached {
            // Closing the terminal must not end it.
            nix::unistd::setsid()?;
        } else if self.detach {
            return detach::start(dir).await;
        }

        let up = self.with_variables()?;
        let (_lock, after_a_kill) = folder::claim(dir).await?;
        let stop = server::stop_signal()?;
        let mut hang_up = signal(SignalKind::hangup())?;
        let mut supervisor = None;
        let outcome = tokio::select! {
            outcome = up.supervise(dir, after_a_kill, &mut supervisor) => outcome,
            () = stop.cancelled() => Ok(()),
            _ = hang_up.recv() => Ok(()),
        };
        if let Some(supervisor) = supervisor {
            supervisor.stop().await;
        }
        Stack::forget(dir);
        outcome
    }

    /// Returns only on an error. The supervisor is handed out early, so that a start can be stopped in order too.
    async fn supervise(
        &self,
        dir: &Path,
        after_a_kill: bool,
        handed_out: &mut Option<Arc<Supervisor>>,
    ) -> Result<()> {
        let secrets = Secrets::of(dir)?;
        let Plan { stack, units, cdc_services, control_port } =
            Plan::new(self, dir, after_a_kill, &secrets).await?;
        let supervisor = &*handed_out.insert(Arc::new(Supervisor::new(units, stack.clone())));

        eprintln!("Starting the servers");
        supervisor.start(Tier::Servers, &self.without).await?;
        databases::create(&stack, &cdc_services).await?;
        if self.postgres.is_none() {
            databases::close_the_rest(&stack).await?;
        }
        eprintln!("Starting the services");
        supervisor.start(Tier::Services, &self.without).await?;
        supervisor.start(Tier::Gateway, &self.without).await?;

        let listener = server::listen(([127, 0, 0, 1], control_port).into()).await?;
        let token = stack.internal_token.parse().map_err(|error: String| anyhow!(error))?;
        let serve_control = axum::serve(listener, control::routes(supervisor.clone(), token));
        let open = async {
            if !self.no_demo && self.without.is_empty() {
                sample::load_once(&stack, &secrets).await;
            }
            let cli = how_to_call(dir);
            println!("{}", crate::greeting(&stack.gateway, &cli));
            let stopper = if self.detach { format!("`{cli} down`") } else { "Ctrl-C".into() };
            println!("{stopper} stops it.");
            supervisor.publish(|stack| stack.ready = true)?;
            std::future::pending().await
        };
        tokio::select! {
            failed = open => failed,
            failed = serve_control => Ok(failed?),
            never = supervisor.watch() => match never {},
        }
    }
}

/// This program as the user would type it, for commands that can be pasted.
fn how_to_call(dir: &Path) -> String {
    let program = quoted(&std::env::args().next().unwrap_or_default());
    // With PYMUSIC_URL set, a command with no --dir would reach that deployment.
    let is_default = std::env::var_os("PYMUSIC_URL").is_none()
        && std::path::absolute(".pymusic").is_ok_and(|default| default == dir);
    if is_default { program } else { format!("{program} --dir {}", quoted(&dir.to_string_lossy())) }
}

/// As one word for a shell.
pub fn quoted(path: &str) -> String {
    let is_plain = path.chars().all(|char| char.is_alphanumeric() || "/._-:".contains(char));
    if is_plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")) }
}
