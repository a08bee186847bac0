//! `pymusic strangler`: watches the slices, and moves them out of the monolith and back.

use std::io::{IsTerminal, stdin};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use contracts::migration::{Phase, PhaseChange, SliceReport};
use handover::Comparison;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use runtime::List;
use tokio::time::{Instant, sleep};

use super::{Client, print_table};
use crate::stack::Stack;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A backfill that copies nothing for this long has met something that needs a person.
const STALLED_AFTER: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Strangler {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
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
    /// Copy every record of a slice from its owner again, which mends a copy that differs
    Backfill {
        /// podcasts or musician
        slice: String,
    },
}

impl Strangler {
    pub async fn run(self, stack: &Stack) -> Result<()> {
        let admin = &Client::admin(stack).await?;
        match self.action {
            Action::Status { json } => status(admin, json).await,
            Action::Set { slice, phase, percent, yes } => {
                if phase == Phase::Retired && !yes {
                    confirm_retiring(&slice)?;
                }
                set(admin, &slice, PhaseChange { phase, percent }).await.map(drop)
            }
            Action::Migrate { slice, seconds } => {
                migrate(admin, &slice, Duration::from_secs(seconds.into())).await
            }
            Action::Compare { slice } => compare(admin, &slice).await,
            Action::Backfill { slice } => {
                admin.post::<SliceReport>(&format!("/admin/strangler/{slice}/backfill"), &()).await?;
                await_backfill(admin, &slice).await
            }
        }
    }
}

async fn status(admin: &Client, json: bool) -> Result<()> {
    let slices: List<SliceReport> = admin.get("/admin/strangler").await?;
    if json {
        println!("{}", serde_json::to_string_pretty(&slices)?);
        return Ok(());
    }
    let row = |report: &SliceReport| {
        let shadow = &report.shadow;
        let reads = format!("{} alike, {} different", shadow.matches, shadow.mismatches);
        [report.slice.clone(), phase_of(report), describe(&report.monolith), describe(&report.service), reads]
    };
    print_table(["slice", "phase", "monolith", "service", "shadow reads"], slices.items.iter().map(row));
    slices.items.iter().for_each(print_differences);
    Ok(())
}

async fn migrate(admin: &Client, slice: &str, watch: Duration) -> Result<()> {
    let to = |phase| set(admin, slice, PhaseChange { phase, percent: None });
    let phase = report(admin, slice).await?.phase;
    if !phase.is_monoliths() {
        println!("{slice} is in phase {phase} already.");
        return Ok(());
    }
    await_backfill(admin, slice).await?;

    let before = to(Phase::Shadow).await?.shadow;
    watch_traffic(watch).await?;
    let after = report(admin, slice).await?;
    if after.shadow.mismatches > before.mismatches {
        print_differences(&after);
        bail!("the service answers differently, so {slice} stays in phase shadow");
    }
    println!("{} reads got the same answer from both sides.", after.shadow.matches - before.matches);
    compare(admin, slice).await.with_context(|| format!("{slice} stays in phase shadow"))?;

    to(Phase::Canary).await?;
    watch_traffic(watch).await?;
    if let Some(held) = to(Phase::Service).await?.writes_held_ms {
        println!("The hand-over held writes for {held} ms.");
    }
    Ok(())
}

async fn set(admin: &Client, slice: &str, change: PhaseChange) -> Result<SliceReport> {
    let request = admin.request(Method::PUT, &format!("/admin/strangler/{slice}")).json(&change);
    let report = admin.send(request).await?;
    println!("{slice} is in phase {}.", phase_of(&report));
    Ok(report)
}

async fn compare(admin: &Client, slice: &str) -> Result<()> {
    let comparison: Comparison = admin.get(&format!("/admin/strangler/{slice}/comparison")).await?;
    ensure!(
        comparison.different == 0,
        "{comparison}\n`pymusic strangler backfill {slice}` copies the owner's again."
    );
    println!("{comparison}");
    Ok(())
}

async fn await_backfill(admin: &Client, slice: &str) -> Result<()> {
    let bar = progress_bar("backfill {wide_bar} {human_pos} of {human_len} records")?;
    let mut progressed = Instant::now();
    loop {
        let report = report(admin, slice).await?;
        let monolith = report.monolith.context("the monolith does not answer")?;
        let service = report.service.with_context(|| format!("the {slice} service does not answer"))?;
        let (owner, follower) =
            if report.phase.is_monoliths() { (monolith, service) } else { (service, monolith) };
        let Some(copied) = follower.backfilling else {
            bar.finish_and_clear();
            println!("The backfill is done: {} records.", follower.records);
            return Ok(());
        };
        if copied as u64 != bar.position() {
            progressed = Instant::now();
        }
        ensure!(progressed.elapsed() < STALLED_AFTER, "the backfill has stalled; `pymusic logs` says why");
        bar.set_length(owner.records as u64);
        bar.set_position(copied as u64);
        sleep(LOOK_EVERY).await;
    }
}

async fn watch_traffic(watch: Duration) -> Result<()> {
    let bar = progress_bar("watching {wide_bar} {elapsed}")?;
    let steps = watch.div_duration_f64(LOOK_EVERY) as u64;
    bar.set_length(steps);
    for _ in bar.wrap_iter(0..steps) {
        sleep(LOOK_EVERY).await;
    }
    bar.finish_and_clear();
    Ok(())
}

fn progress_bar(template: &str) -> Result<ProgressBar> {
    Ok(ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?))
}

fn confirm_retiring(slice: &str) -> Result<()> {
    let warning = format!("Retiring {slice} stops the copying to the monolith, and cannot be undone.");
    ensure!(stdin().is_terminal(), "{warning} Add --yes to go ahead.");
    eprint!("{warning}\nType the slice's name to go ahead: ");
    let answer = stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(answer.trim() == slice, "nothing was changed");
    Ok(())
}

async fn report(admin: &Client, slice: &str) -> Result<SliceReport> {
    let slices: List<SliceReport> = admin.get("/admin/strangler").await?;
    let names = slices.items.iter().map(|report| report.slice.as_str()).collect::<Vec<_>>().join(" and ");
    let found = slices.items.into_iter().find(|report| report.slice == slice);
    found.with_context(|| format!("there is no slice {slice}; the slices are {names}"))
}

fn phase_of(report: &SliceReport) -> String {
    match report.phase {
        Phase::Canary => format!("canary ({}%)", report.percent),
        phase => phase.to_string(),
    }
}

fn describe(side: &Option<handover::Status>) -> String {
    let Some(side) = side else { return "no answer".into() };
    let role = match side.role {
        handover::Role::Owner => "owns",
        handover::Role::InDoubt => "in doubt about",
        handover::Role::Follower if side.retired => "last held",
        handover::Role::Follower if side.backfilling.is_some() => "backfills, has",
        handover::Role::Follower => "copies",
    };
    let queued = if side.queued > 0 { format!(", {} changes queued", side.queued) } else { String::new() };
    format!("{role} {} records{queued}", side.records)
}

fn print_differences(report: &SliceReport) {
    for found in &report.shadow.differences {
        println!(
            "{}: {} differed in {} reads, such as GET {}",
            report.slice, found.field, found.count, found.example
        );
    }
}
