//! `pymusic strangler`: watches the slices, and moves them out of the monolith and back.

mod migrate;
mod status;

use std::io::{IsTerminal, stdin};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Subcommand;
use contracts::strangler::{Phase, PhaseChange, SliceReport};
use handover::Comparison;
use reqwest::Method;

use self::migrate::{await_backfill, migrate};
use self::status::{phase_of, status};
use crate::{Client, Deployment};

#[derive(Subcommand)]
pub enum Strangler {
    /// Show each slice's phase, its two copies and its shadow report
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Move a slice to a phase, forward or back
    Set {
        /// podcasts or musician
        slice: String,
        /// legacy, shadow, canary, service or retired
        phase: Phase,
        /// In phase canary, the service's share of anonymous reads [default: 10]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=100))]
        percent: Option<u8>,
        /// Retire the slice without asking
        #[arg(long)]
        yes: bool,
    },
    /// Take a slice through every phase up to service, and stop at any difference
    Migrate {
        /// podcasts or musician
        slice: String,
        /// How long to watch the traffic in shadow, and again in canary
        #[arg(long, value_name = "N", default_value_t = 3)]
        seconds: u32,
    },
    /// Compare a slice's two copies, and fail if they differ
    Compare {
        /// podcasts or musician
        slice: String,
    },
    /// Copy every record of a slice from its owner again, which repairs a copy that differs
    Backfill {
        /// podcasts or musician
        slice: String,
    },
}

impl Strangler {
    pub async fn run(self, deployment: &Deployment) -> Result<()> {
        let (admin, cli) = (&deployment.admin().await?, &deployment.cli);
        match self {
            Self::Status { json } => status(admin, json).await,
            Self::Set { slice, phase, percent, yes } => {
                if phase == Phase::Retired && !yes {
                    confirm_retiring(&slice)?;
                }
                set(admin, &slice, PhaseChange { phase, percent }).await.map(drop)
            }
            Self::Migrate { slice, seconds } => {
                migrate(admin, cli, &slice, Duration::from_secs(seconds.into())).await
            }
            Self::Compare { slice } => compare(admin, cli, &slice).await,
            Self::Backfill { slice } => {
                admin.post::<SliceReport>(&format!("/admin/strangler/{slice}/backfill"), &()).await?;
                await_backfill(admin, &slice).await
            }
        }
    }
}

async fn set(admin: &Client, slice: &str, change: PhaseChange) -> Result<SliceReport> {
    let request = admin.request(Method::PUT, &format!("/admin/strangler/{slice}")).json(&change);
    let report = admin.send(request).await?;
    println!("{slice} is in phase {}.", phase_of(&report));
    Ok(report)
}

async fn compare(admin: &Client, cli: &str, slice: &str) -> Result<()> {
    let comparison: Comparison = admin.get(&format!("/admin/strangler/{slice}/comparison")).await?;
    ensure!(
        comparison.different == 0,
        "{comparison}\n`{cli} strangler backfill {slice}` copies the owner's again."
    );
    println!("{comparison}");
    Ok(())
}

fn confirm_retiring(slice: &str) -> Result<()> {
    let warning = format!("Retiring {slice} stops the copying to the monolith, and cannot be undone.");
    ensure!(stdin().is_terminal(), "{warning} Add --yes to go ahead.");
    eprint!("{warning}\nType the slice's name to go ahead: ");
    let answer = stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(answer.trim() == slice, "nothing was changed");
    Ok(())
}
