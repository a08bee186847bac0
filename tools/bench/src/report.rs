//! A benchmark's results, as a table and as JSON.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::frame::Runs;

/// One comparison. A higher ratio is always better.
#[derive(Serialize)]
pub struct Row {
    name: String,
    ours: f64,
    peer: f64,
    ratio: f64,
    target: Option<f64>,
    /// The lowest and the highest ratio of a single round.
    spread: [f64; 2],
}

impl Row {
    /// For a rate.
    pub fn more_is_better(name: &str, ours: &Runs, peer: &Runs) -> Self {
        Self::new(name, ours, peer, |ours, peer| ours / peer)
    }

    /// For a time or a size.
    pub fn less_is_better(name: &str, ours: &Runs, peer: &Runs) -> Self {
        Self::new(name, ours, peer, |ours, peer| peer / ours)
    }

    /// The lowest ratio that will do.
    pub fn target(self, ratio: f64) -> Self {
        Self { target: Some(ratio), ..self }
    }

    fn new(name: &str, ours: &Runs, peer: &Runs, ratio: fn(f64, f64) -> f64) -> Self {
        let rounds = Runs(ours.0.iter().zip(&peer.0).map(|(ours, peer)| ratio(*ours, *peer)).collect());
        let (ours, peer, spread) =
            (ours.median(), peer.median(), [rounds.percentile(0), rounds.percentile(100)]);
        Self { name: name.to_owned(), ours, peer, ratio: ratio(ours, peer), target: None, spread }
    }
}

pub fn publish(rows: &[Row], file: &Path) -> Result<()> {
    let width = rows.iter().map(|row| row.name.len()).max().unwrap_or_default();
    println!("\n{:width$}  {:>10}  {:>10}  {:>6}  {:^14}  target", "", "ours", "peer", "ratio", "spread");
    for Row { name, ours, peer, ratio, target, spread: [low, high] } in rows {
        let verdict =
            target.map(|target| format!("{target} {}", if *ratio >= target { "met" } else { "MISSED" }));
        let verdict = verdict.unwrap_or_default();
        println!(
            "{name:width$}  {ours:>10.1}  {peer:>10.1}  {ratio:>6.2}  {low:>5.2} to {high:<5.2}  {verdict}"
        );
    }
    fs::write(file, serde_json::to_string_pretty(rows)?)?;
    println!("\nWritten to {}", file.display());
    Ok(())
}
