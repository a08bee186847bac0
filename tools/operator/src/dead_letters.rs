//! `pymusic dead-letters`: the events that a consumer has given up on.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::{ArgGroup, Args, Subcommand};
use contracts::operations::{DeadLetter, DeadLetterDetails, DeadLetters, DeadLettersChanged};
use serde_json::json;
use uuid::Uuid;

use crate::{Client, print_table, printable};

/// The most dead letters that one call to the console lists or changes.
const PAGE: usize = 200;
/// Keeps a row of the list on one line. `show` has the rest.
const REASON_WIDTH: usize = 70;

#[derive(Subcommand)]
pub enum Action {
    /// List them, newest first (the default)
    List(Filter),
    /// Show one: its reason, its bytes and what waits behind it
    Show {
        /// Its id, from the list
        id: Uuid,
        /// Write only the record's bytes, exactly as they came
        #[arg(long)]
        raw: bool,
    },
    /// Give them one more attempt, by the consumer that failed
    Replay(Choice),
    /// Give up on them for good, and let the events behind them go on
    Discard(Choice),
}

#[derive(Args, Default)]
pub struct Filter {
    /// Those of this service
    #[arg(long)]
    service: Option<String>,
    /// Those from this topic
    #[arg(long)]
    topic: Option<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true).args(["ids", "all", "service", "topic"]))]
pub struct Choice {
    /// Their ids
    #[arg(conflicts_with_all = ["all", "service", "topic"])]
    ids: Vec<Uuid>,
    /// Every dead letter
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

pub async fn run(action: Option<Action>, admin: &Client) -> Result<()> {
    match action.unwrap_or(Action::List(Filter::default())) {
        Action::List(filter) => list(admin, &filter).await,
        Action::Show { id, raw } => show(admin, id, raw).await,
        Action::Replay(choice) => change(admin, choice, "replay").await,
        Action::Discard(choice) => change(admin, choice, "discard").await,
    }
}

async fn list(admin: &Client, filter: &Filter) -> Result<()> {
    let (dead_letters, unavailable) = find(admin, filter).await?;
    if !dead_letters.is_empty() {
        let row = |DeadLetter { id, service, topic, tries, waiting, reason, .. }| {
            let reason = printable(&reason).chars().take(REASON_WIDTH).collect();
            [id.to_string(), service, topic, tries.to_string(), waiting.to_string(), reason]
        };
        let header = ["id", "service", "topic", "tries", "waiting", "reason"];
        print_table(header, dead_letters.into_iter().map(row));
    } else if unavailable.is_empty() {
        println!("No dead letters.");
    }
    all_answered(unavailable)
}

async fn show(admin: &Client, id: Uuid, raw: bool) -> Result<()> {
    let DeadLetterDetails { letter: dead_letter, payload, payload_base64, behind } =
        admin.get(&format!("/admin/dead-letters/{id}")).await?;
    if raw {
        return Ok(std::io::stdout().write_all(&BASE64_STANDARD.decode(payload_base64)?)?);
    }
    let DeadLetter { consumer, service, topic, partition, offset, .. } = &dead_letter;
    println!("Consumer  {consumer}, in {service}");
    println!("Record    {topic}, partition {partition}, offset {offset}");
    println!("Event     {}", printable(&dead_letter.event_id));
    println!("Tries     {}, the last at {}", dead_letter.tries, dead_letter.failed_at.format("%F %T UTC"));
    println!("Reason    {}", printable(&dead_letter.reason));
    println!("Waiting   {}", dead_letter.waiting);
    for event_id in behind {
        println!("          {}", printable(&event_id));
    }
    println!("\n{}", printable(&payload));
    Ok(())
}

/// `action` is `replay` or `discard`.
async fn change(admin: &Client, choice: Choice, action: &str) -> Result<()> {
    let (mut ids, mut unavailable) = (choice.ids.clone(), BTreeSet::new());
    if ids.is_empty() {
        let dead_letters;
        (dead_letters, unavailable) = find(admin, &choice.filter).await?;
        ids.extend(dead_letters.iter().rev().map(|dead_letter| dead_letter.id));
    }
    let mut changed = Vec::new();
    for ids in ids.chunks(PAGE) {
        let page: DeadLettersChanged =
            admin.post(&format!("/admin/dead-letters/{action}"), &json!({ "ids": ids })).await?;
        if page.ids.len() < ids.len() {
            unavailable.extend(page.unavailable);
        }
        changed.extend(page.ids);
    }
    println!("{} {action}ed.", changed.len());

    all_answered(unavailable)?;
    let missing: Vec<_> = choice.ids.iter().filter(|id| !changed.contains(id)).map(Uuid::to_string).collect();
    ensure!(missing.is_empty(), "no such dead letter: {}", missing.join(", "));
    Ok(())
}

/// The dead letters that pass the filter, and the services that might have more but did not answer.
async fn find(admin: &Client, filter: &Filter) -> Result<(Vec<DeadLetter>, BTreeSet<String>)> {
    let passes =
        |wanted: &Option<String>, value: &String| wanted.as_ref().is_none_or(|wanted| wanted == value);
    let (mut dead_letters, mut unavailable, mut after) = (Vec::new(), BTreeSet::new(), String::new());
    loop {
        let mut page: DeadLetters = admin.get(&format!("/admin/dead-letters?limit={PAGE}{after}")).await?;
        page.items.retain(|dead_letter| {
            passes(&filter.service, &dead_letter.service) && passes(&filter.topic, &dead_letter.topic)
        });
        dead_letters.extend(page.items);
        unavailable.extend(page.unavailable.into_iter().filter(|service| passes(&filter.service, service)));
        let Some(next) = page.next else { return Ok((dead_letters, unavailable)) };
        after = format!("&after={next}");
    }
}

fn all_answered(unavailable: BTreeSet<String>) -> Result<()> {
    let services = Vec::from_iter(unavailable);
    ensure!(services.is_empty(), "no answer from {}, so some may be left out", services.join(", "));
    Ok(())
}
