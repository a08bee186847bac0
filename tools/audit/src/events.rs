//! Looks for each event of the outboxes' journals in the inbox of each consumer that handles its type.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use futures::stream::TryChunksError;
use serde::Deserialize;
use sqlx::{FromRow, PgConnection};

use super::findings::Findings;
use super::rules::connect;
use crate::Databases;
use operator::{Client, Refusal};

/// Events looked up with one query.
const BATCH: usize = 5000;

/// A row of the console's flow map.
#[derive(Deserialize)]
struct Flow {
    #[serde(rename = "type")]
    event_type: String,
    publishers: Vec<String>,
    consumers: Vec<Consumer>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Consumer {
    service: String,
    name: String,
}

#[derive(FromRow)]
struct Published {
    event_id: String,
    #[sqlx(rename = "type")]
    event_type: String,
    key: String,
    published_at: DateTime<Utc>,
}

pub async fn find_lost(urls: &Databases, admin: &Client, findings: &mut Findings) -> Result<()> {
    let flows: Vec<Flow> = match admin.get("/admin/flows").await {
        Err(error) if Refusal::status_of(&error).is_some() => {
            findings.add(format!("the console does not know who consumes what: {error}"));
            return Ok(());
        }
        flows => flows?,
    };
    let mut routes = BTreeMap::<(&str, &Consumer), BTreeSet<&str>>::new();
    for flow in &flows {
        for publisher in &flow.publishers {
            for consumer in &flow.consumers {
                routes.entry((publisher, consumer)).or_default().insert(&flow.event_type);
            }
        }
    }
    for ((publisher, consumer), types) in routes {
        let (mut journal, mut inbox) =
            tokio::try_join!(connect(urls, publisher), connect(urls, &consumer.service))?;
        let published = sqlx::query_as(
            "select event_id, type, key, published_at from outbox_journal where type = any($1)",
        );
        let mut batches = published.bind(Vec::from_iter(types)).fetch(&mut journal).try_chunks(BATCH);
        while let Some(batch) = batches.try_next().await.map_err(|TryChunksError(_, error)| error)? {
            for Published { event_id, event_type, key, published_at } in
                missing(&mut inbox, consumer, batch).await?
            {
                findings.add(format!(
                    "event {event_id}: {event_type} for {key}, published by {publisher} at {}, has not reached consumer {}",
                    published_at.format("%FT%TZ"),
                    consumer.name
                ));
            }
        }
    }
    Ok(())
}

/// An event that is parked, dead or discarded has arrived. `leftovers` reports the first two.
async fn missing(
    inbox: &mut PgConnection,
    consumer: &Consumer,
    mut events: Vec<Published>,
) -> sqlx::Result<Vec<Published>> {
    let absent: Vec<String> = sqlx::query_scalar(
        "select id from unnest($1::text[]) as published (id)
         where not exists (select from inbox where (event_id, consumer) = (published.id, $2))",
    )
    .bind(Vec::from_iter(events.iter().map(|event| &event.event_id)))
    .bind(&consumer.name)
    .fetch_all(inbox)
    .await?;
    let absent = BTreeSet::from_iter(absent);
    events.retain(|event| absent.contains(&event.event_id));
    Ok(events)
}
