//! Looks for each event of the outboxes' journals in the inbox of each consumer that handles its type.

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::{DateTime, Utc};
use contracts::operations::{Consumer, Flow};
use operator::{Client, Refusal};
use serde::Deserialize;
use serde_json::json;

use crate::answer::{Answer, NoAnswer};
use crate::findings::Findings;

/// How many events one call looks up. Their ids come to a fifth of the largest body that the console takes.
const BATCH: usize = 5000;

/// An event that a consumer should have met.
struct Delivery<'a> {
    event_id: String,
    consumer: &'a Consumer,
    description: String,
}

/// An event that a consumer has met. One that is parked or dead has arrived too, and `leftovers` reports it.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    event_id: String,
    consumer: String,
}

pub async fn find_lost(admin: &Client, findings: &mut Findings) -> Result<()> {
    let flows: Vec<Flow> = match admin.get("/admin/flows").await {
        Err(error) if Refusal::status_of(&error).is_some() => {
            findings.add(format!("the console does not know who consumes what: {error}"));
            return Ok(());
        }
        flows => flows?,
    };
    for publisher in BTreeSet::from_iter(flows.iter().flat_map(|flow| &flow.publishers)) {
        let outcome = check_journal(admin, publisher, &flows, findings).await;
        findings.add_if_unanswered(outcome)?;
    }
    Ok(())
}

async fn check_journal(
    admin: &Client,
    publisher: &str,
    flows: &[Flow],
    findings: &mut Findings,
) -> Result<()> {
    let (mut journal, mut due) = (Answer::fetch(admin, publisher, "published-events").await?, Vec::new());
    while let Some(fact) = journal.next()? {
        let (event_type, key, time): (String, String, DateTime<Utc>) = serde_json::from_str(&fact.text)?;
        let description =
            format!("{event_type} for {key}, published by {publisher} at {}", time.format("%FT%TZ"));
        let of_its_type = flows.iter().filter(|flow| flow.event_type == event_type);
        for consumer in of_its_type.flat_map(|flow| &flow.consumers) {
            due.push(Delivery { event_id: fact.id.clone(), consumer, description: description.clone() });
        }
        if due.len() >= BATCH {
            check_inboxes(admin, &std::mem::take(&mut due), findings).await?;
        }
    }
    check_inboxes(admin, &due, findings).await
}

async fn check_inboxes(admin: &Client, due: &[Delivery<'_>], findings: &mut Findings) -> Result<()> {
    for service in BTreeSet::from_iter(due.iter().map(|delivery| &delivery.consumer.service)) {
        let own = || due.iter().filter(|delivery| delivery.consumer.service == *service);
        let ids = json!({ "event_ids": Vec::from_iter(own().map(|delivery| &delivery.event_id)) });
        let arrived = admin.post(&format!("/admin/inboxes/{service}/outcomes"), &ids).await;
        let arrived: BTreeSet<Arrival> = arrived.map_err(NoAnswer::if_refused(service, "outcomes"))?;
        for Delivery { event_id, consumer: Consumer { name, .. }, description } in own() {
            if !arrived.contains(&Arrival { event_id: event_id.clone(), consumer: name.clone() }) {
                findings.add(format!("event {event_id}: {description}, has not reached consumer {name}"));
            }
        }
    }
    Ok(())
}
