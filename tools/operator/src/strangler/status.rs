//! Prints where each slice stands.

use anyhow::Result;
use api::List;
use contracts::strangler::{Phase, SliceReport};

use crate::{Client, print_table};

pub async fn status(admin: &Client, json: bool) -> Result<()> {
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

pub fn phase_of(report: &SliceReport) -> String {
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

pub fn print_differences(report: &SliceReport) {
    for found in &report.shadow.differences {
        println!(
            "{}: {} differed in {} reads, such as GET {}",
            report.slice, found.field, found.count, found.example
        );
    }
}
