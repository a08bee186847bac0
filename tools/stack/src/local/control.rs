//! `kill`, `stop`, `start`, `pause` and `resume`. The supervisor carries them out, so it can tell them from crashes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use clap::{Args, Subcommand};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use settings::Token;

use super::supervisor::Supervisor;
use super::unit::Unit;
use crate::Stack;
use operator::Client;

#[derive(Subcommand, Serialize, Deserialize)]
pub enum Control {
    /// End a process with SIGKILL, and keep it down
    Kill(Target),
    /// Let a process finish its work and exit, and keep it down
    Stop(Target),
    /// Start a process, and wait until it is ready
    Start {
        #[command(flatten)]
        target: Target,
        /// Give a service another setting until its next `start`. One that runs is restarted
        #[arg(long, value_name = "VARIABLE=VALUE", value_parser = assignment)]
        set: Vec<(String, String)>,
    },
    /// Freeze a process with SIGSTOP
    Pause(Target),
    /// Let a frozen process go on
    Resume(Target),
}

#[derive(Args, Serialize, Deserialize)]
pub struct Target {
    /// A service, `gateway`, `kafka` or `postgres`. With a number, as in `podcasts.2`, that replica alone
    name: String,
}

impl Control {
    /// Sends the command to the supervisor of `dir`, and returns its reply, such as "podcasts.1 is down".
    pub async fn send(self, dir: &Path) -> Result<String> {
        let stack = Stack::running(dir)?;
        let supervisor =
            stack.supervisor.context("Compose runs this stack: use `docker compose kill` and the like")?;
        let client = Client::visitor(&supervisor)?.with_token(stack.internal_token);
        let outcome: Result<String, String> = client.post("/", &self).await?;
        outcome.map_err(|error| anyhow!(error))
    }

    async fn carry_out(&self, supervisor: &Supervisor) -> Result<String> {
        let (Self::Kill(target)
        | Self::Stop(target)
        | Self::Start { target, .. }
        | Self::Pause(target)
        | Self::Resume(target)) = self;
        let units = supervisor.find(&target.name)?;
        let outcomes = join_all(units.into_iter().map(|unit| self.apply(unit))).await;
        supervisor.publish(|_| {})?;
        Ok(outcomes.into_iter().collect::<Result<Vec<_>>>()?.join("\n"))
    }

    async fn apply(&self, unit: &Unit) -> Result<String> {
        let was_down = unit.state().is_none();
        let outcome = match self {
            Self::Kill(_) => {
                unit.kill();
                "is down".into()
            }
            Self::Stop(_) => match unit.stop().await {
                _ if was_down => "is down".into(),
                Some(status) => format!("is down ({status})"),
                None => "did not exit in time, and was killed".into(),
            },
            Self::Start { set, .. } => {
                let is_server = ["kafka", "postgres"].contains(&unit.name);
                ensure!(set.is_empty() || !is_server, "--set is for services");
                unit.start(&set.iter().cloned().collect()).await?;
                "is ready".into()
            }
            Self::Pause(_) | Self::Resume(_) if was_down => "is down".into(),
            Self::Pause(_) => {
                unit.set_paused(true);
                "is paused".into()
            }
            Self::Resume(_) => {
                unit.set_paused(false);
                "runs".into()
            }
        };
        Ok(format!("{} {outcome}", unit.label()))
    }
}

/// The supervisor's side. Any user of the machine can reach the port, so a command needs the internal token.
pub fn routes(supervisor: Arc<Supervisor>, token: Token) -> Router {
    let take = |headers: HeaderMap, Json(command): Json<Control>| async move {
        if !api::layers::has_bearer_token(&token, &headers) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        Ok(Json(command.carry_out(&supervisor).await.map_err(|error| format!("{error:#}"))))
    };
    Router::new().route("/", post(take))
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("there is no `=` in it")
}
