//! `pymusic audit`: checks that what the services have stored adds up.
//!
//! It reads no database. Each service answers queries about its own data, through the console, and this crate
//! compares the answers. Start at `checks.rs`.

mod answer;
mod checks;
mod console;
mod events;
mod findings;
mod rules;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;

use checks::{CHECKS, Check};
use findings::Findings;
use operator::{Client, Deployment};

/// Two services do not answer at the same instant, so a request that arrives in between looks like damage.
/// A failed check is therefore run again, until it passes or finds the same things twice.
const ATTEMPTS: usize = 3;

#[derive(Args)]
pub struct Audit {
    /// How long to wait for the system to finish the work that it has
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    wait: u64,
    /// Leave these checks out, such as `cards` with a provider other than the sandbox
    #[arg(long, value_name = "CHECKS", value_delimiter = ',', value_parser = names())]
    skip: Vec<String>,
}

impl Audit {
    pub async fn run(self, deployment: &Deployment) -> Result<()> {
        let admin = deployment.admin().await?;
        let wait = Duration::from_secs(self.wait);
        let mut unsettled = console::settle(&admin, wait).await;
        let mut failed =
            Vec::from_iter(unsettled.show("settled", "Every service is up, and has no work waiting"));

        for check in CHECKS.iter().filter(|check| self.skip.iter().all(|name| name != check.name)) {
            let mut findings = run_check(check, &admin).await?;
            for _ in 1..ATTEMPTS {
                if findings.is_empty() || !unsettled.is_empty() {
                    break;
                }
                let still_unsettled = console::settle(&admin, wait).await;
                // A service has gone down since the start. Asking it three times for each check would take minutes.
                if findings.lacks_answers && !still_unsettled.is_empty() {
                    unsettled = still_unsettled;
                    break;
                }
                let earlier = std::mem::replace(&mut findings, run_check(check, &admin).await?);
                if earlier == findings {
                    break;
                }
            }
            failed.extend(findings.show(check.name, check.claim));
        }
        ensure!(failed.is_empty(), "the audit failed: {}", failed.join(", "));
        Ok(())
    }
}

async fn run_check(check: &Check, admin: &Client) -> Result<Findings> {
    let mut findings = Findings::default();
    for rule in check.rules {
        let applied = rule.apply(admin, &mut findings).await;
        applied.with_context(|| format!("cannot check the {}", check.name))?;
    }
    Ok(findings)
}

fn names() -> PossibleValuesParser {
    CHECKS.iter().map(|check| check.name).into()
}
