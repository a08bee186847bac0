//! `pymusic trace`: the tree of events that a request caused, and who has handled each.

use anyhow::{Result, ensure};
use contracts::operations::{Trace, TracedEvent};

use crate::Deployment;

pub async fn run(request_id: &str, deployment: &Deployment) -> Result<()> {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "-_.".contains(char);
    ensure!(request_id.chars().all(is_plain), "a request id has only letters, digits and - _ .");
    let path = format!("/admin/trace/{request_id}");
    let Trace { events, complete } = deployment.admin().await?.get(&path).await?;

    println!("request {request_id}");
    // An event whose cause is not among the events follows from the request itself.
    let is_root = |event: &&TracedEvent| !events.iter().any(|other| is_cause_of(other, event));
    print_branches(&events.iter().filter(is_root).collect::<Vec<_>>(), &events, "");
    if events.is_empty() {
        println!("No event of this request is in Kafka. It caused none, or they are still in an outbox.");
    }
    if !complete {
        println!("The topics are too long to read to their end, so later events may be missing.");
    }
    Ok(())
}

fn print_branches(branches: &[&TracedEvent], all: &[TracedEvent], indent: &str) {
    for (index, event) in branches.iter().enumerate() {
        let (fork, trunk) =
            if index + 1 == branches.len() { ("└─ ", "    ") } else { ("├─ ", "│   ") };
        let time = event.time.format("%T%.3f UTC");
        println!("{indent}{fork}{}  from {} at {time}", event.event_type, event.source);
        let indent = format!("{indent}{trunk}");
        for handling in &event.consumers {
            println!("{indent}· {}: {}", handling.consumer, handling.state);
        }
        let effects: Vec<_> = all.iter().filter(|other| is_cause_of(event, other)).collect();
        print_branches(&effects, all, &indent);
    }
}

fn is_cause_of(cause: &TracedEvent, effect: &TracedEvent) -> bool {
    effect.causation_id.as_ref() == Some(&cause.id)
}
