//! `pymusic audit`: checks that what the services have stored adds up.
//!
//! It is the one program that reads every database, and it only reads. The checks are in `checks/`.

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

/// The databases are read one after another, so a request that arrives in between looks like a fault.
/// A real one is the same at the next look.
const LOOKS: usize = 3;

type Databases = std::collections::BTreeMap<String, String>;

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
    pub async fn run(self, deployment: &Deployment, urls: &Databases) -> Result<()> {
        let admin = deployment.admin().await?;
        let wait = Duration::from_secs(self.wait);
        let unsettled = console::settle(&admin, wait).await;
        let mut failed =
            Vec::from_iter(unsettled.show("settled", "Every service is up, and has no work waiting"));

        for check in CHECKS.iter().filter(|check| self.skip.iter().all(|name| name != check.name)) {
            let mut findings = look(check, urls, &admin).await?;
            for _ in 1..LOOKS {
                if findings.is_empty() || !unsettled.is_empty() {
                    break;
                }
                console::settle(&admin, wait).await;
                let earlier = std::mem::replace(&mut findings, look(check, urls, &admin).await?);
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

async fn look(check: &Check, urls: &Databases, admin: &Client) -> Result<Findings> {
    let mut findings = Findings::default();
    for rule in check.rules {
        let applied = rule.apply(urls, admin, &mut findings).await;
        applied.with_context(|| format!("cannot check the {}", check.name))?;
    }
    Ok(findings)
}

fn names() -> PossibleValuesParser {
    CHECKS.iter().map(|check| check.name).into()
}
