//! `pymusic tour`: shows each pattern at work on the running stack. Each step has a file in `steps/`.

mod call;
mod changes;
mod print;
mod steps;

use std::cell::RefCell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use contracts::operations::SystemStatus;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::call::{Caller, POLL_PERIOD};
use self::changes::Undo;
use self::steps::Pattern;
use operator::{Client, SignIn};
use stack::Stack;

/// How long to wait for a process that has just restarted. It counts as down until the breakers towards it close.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Options {
    /// The patterns to show [default: all]
    #[arg(value_name = "PATTERN")]
    patterns: Vec<Pattern>,
    /// Use the console's switches in place of kills, as under Compose
    #[arg(long)]
    switches: bool,
}

/// What every step works with.
struct Tour {
    stack: Stack,
    switches_only: bool,
    visitor: Caller,
    ada: Caller,
    admin: Caller,
    /// Cancelled by Ctrl-C. It is checked only between calls, so that no call is cut off with its outcome unknown.
    stop: CancellationToken,
    /// What puts the stack back as the step found it, oldest first.
    undos: RefCell<Vec<Undo>>,
}

impl Options {
    pub async fn run(self, dir: &Path) -> Result<()> {
        let started = Instant::now();
        let tour = Tour::begin(Stack::running(dir)?, self.switches).await?;
        let patterns = if self.patterns.is_empty() { Pattern::value_variants() } else { &self.patterns };
        print::say(
            "Every reply below is real. $ADA is the access token of a new user, and $ADMIN the admin's.",
        );

        for (number, pattern) in (1..).zip(patterns) {
            print::title(&format!("{number}/{}  {}", patterns.len(), pattern.title()));
            let shown = pattern.show(&tour).await;
            let restored = tour.restore().await.context("the stack is not as the tour found it");
            if let (Err(error), Err(_)) = (&shown, &restored) {
                eprintln!("pymusic: {error:#}");
            }
            restored?;
            ensure!(!tour.stop.is_cancelled(), "interrupted. The stack is as the tour found it");
            shown.with_context(|| format!("“{}” did not behave", pattern.title()))?;
        }
        print::title(&format!("Every step behaved, in {} s.", started.elapsed().as_secs()));
        Ok(())
    }
}

impl Tour {
    async fn begin(stack: Stack, switches_only: bool) -> Result<Self> {
        let admin = stack.deployment().admin().await?;
        check_health(&stack, &admin).await?;

        let visitor = Client::visitor(&stack.gateway)?;
        let [name, password] = [(); 2].map(|()| Uuid::new_v4().simple().to_string());
        let user = SignIn { email: format!("tour-{name}@pymusic.test"), password };
        let account = json!({ "email": user.email, "password": user.password, "name": "Ada" });
        visitor.post::<serde_json::Value>("/auth/register", &account).await.context("cannot sign up")?;

        Ok(Self {
            ada: Caller { client: visitor.clone().sign_in(&user).await?, variable: Some("ADA") },
            admin: Caller { client: admin, variable: Some("ADMIN") },
            visitor: Caller { client: visitor, variable: None },
            stop: server::stop_signal()?,
            undos: RefCell::default(),
            switches_only,
            stack,
        })
    }

    fn check_interrupt(&self) -> Result<()> {
        ensure!(!self.stop.is_cancelled(), "interrupted");
        Ok(())
    }
}

/// A console sets a fault switch only on the replicas that it can reach. Calls take the consoles in turn, so this
/// wants as many good answers in a row as there are consoles.
async fn check_health(stack: &Stack, admin: &Client) -> Result<()> {
    let (started, mut good_polls) = (Instant::now(), 0);
    while good_polls < stack.public.get("console").map_or(1, Vec::len) {
        let status: SystemStatus = admin.get("/admin/status").await?;
        ensure!(status.demo, "the tour needs the demo's sample data and switches, and this stack has none");
        let silent = status.services.iter().find(|service| service.replicas.iter().any(Option::is_none));
        let has_kafka = status.consumers.iter().any(|consumer| consumer.lag.is_some());
        match silent.map(|service| service.name.as_str()).or((!has_kafka).then_some("kafka")) {
            Some(name) => {
                let may_recover = started.elapsed() < RECOVERY_TIMEOUT;
                ensure!(may_recover, "{name} does not answer. Start it, then take the tour");
                good_polls = 0;
                tokio::time::sleep(POLL_PERIOD).await;
            }
            None => good_polls += 1,
        }
    }
    Ok(())
}
