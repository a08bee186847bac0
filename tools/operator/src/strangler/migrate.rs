//! Takes a slice through its phases, with a progress bar for each wait.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use api::List;
use contracts::strangler::{Phase, PhaseChange, SliceReport};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::{Instant, sleep};

use super::status::print_differences;
use super::{compare, set};
use crate::Client;

const POLL_PERIOD: Duration = Duration::from_millis(500);
/// A backfill that copies nothing for this long is stuck, say on a record that the other side refuses.
const STALLED_AFTER: Duration = Duration::from_secs(60);

pub async fn migrate(admin: &Client, cli: &str, slice: &str, watch: Duration) -> Result<()> {
    let to = |phase| set(admin, slice, PhaseChange { phase, percent: None });
    let phase = report(admin, slice).await?.phase;
    if !phase.monolith_owns() {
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
    compare(admin, cli, slice).await.with_context(|| format!("{slice} stays in phase shadow"))?;

    to(Phase::Canary).await?;
    watch_traffic(watch).await?;
    if let Some(held) = to(Phase::Service).await?.writes_held_ms {
        println!("The hand-over held writes for {held} ms.");
    }
    Ok(())
}

pub async fn await_backfill(admin: &Client, slice: &str) -> Result<()> {
    let bar = progress_bar("backfill {wide_bar} {human_pos} of {human_len} records")?;
    let mut progressed = Instant::now();
    loop {
        let report = report(admin, slice).await?;
        let monolith = report.monolith.context("the monolith does not answer")?;
        let service = report.service.with_context(|| format!("the {slice} service does not answer"))?;
        let (owner, follower) =
            if report.phase.monolith_owns() { (monolith, service) } else { (service, monolith) };
        let Some(copied) = follower.backfilling else {
            bar.finish_and_clear();
            println!("The backfill is done: {} records.", follower.records);
            return Ok(());
        };
        if copied as u64 != bar.position() {
            progressed = Instant::now();
        }
        ensure!(
            progressed.elapsed() < STALLED_AFTER,
            "the backfill has stalled; the logs of the monolith and of {slice} say why"
        );
        bar.set_length(owner.records as u64);
        bar.set_position(copied as u64);
        sleep(POLL_PERIOD).await;
    }
}

async fn watch_traffic(watch: Duration) -> Result<()> {
    let bar = progress_bar("watching {wide_bar} {elapsed}")?;
    let steps = watch.div_duration_f64(POLL_PERIOD) as u64;
    bar.set_length(steps);
    for _ in bar.wrap_iter(0..steps) {
        sleep(POLL_PERIOD).await;
    }
    bar.finish_and_clear();
    Ok(())
}

fn progress_bar(template: &str) -> Result<ProgressBar> {
    Ok(ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?))
}

async fn report(admin: &Client, slice: &str) -> Result<SliceReport> {
    let slices: List<SliceReport> = admin.get("/admin/strangler").await?;
    let names = slices.items.iter().map(|report| report.slice.as_str()).collect::<Vec<_>>().join(" and ");
    let found = slices.items.into_iter().find(|report| report.slice == slice);
    found.with_context(|| format!("there is no slice {slice}; the slices are {names}"))
}
