//! Tries parked events again when they are due. Any replica may, whichever partitions it reads.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::{self, FuturesUnordered};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::Inbox;
use crate::attempt::Origin;
use crate::failure::guarded;
use crate::record::{Head, Partition, Record};

/// How soon a replay, or an event that another replica parked, is noticed.
const POLL: Duration = Duration::from_secs(1);

/// Keeps a first delay of zero from making the poll a busy loop.
const SHORTEST_POLL: Duration = Duration::from_millis(10);

/// Due events looked up at a time, and events taken from one line at a time.
/// A record can be a megabyte, so this bounds memory.
const BATCH: i64 = 50;

#[derive(sqlx::FromRow)]
struct Due {
    source: String,
    event_id: String,
}

impl<S: Clone + Send + Sync + 'static> Inbox<S> {
    /// Each partition is retried on its own, so that an outage which one meets holds up no other.
    pub(crate) async fn keep_retrying(&self, stop: &CancellationToken) {
        let mut polls = pin!(stream::repeat(self).then(Self::wait_for_due_partitions));
        let (mut retrying, mut busy) = (FuturesUnordered::new(), HashSet::new());
        loop {
            tokio::select! {
                Some(due) = polls.next() => {
                    for partition in due {
                        if busy.insert(partition.clone()) {
                            retrying.push(self.retry(partition, stop));
                        }
                    }
                }
                Some(partition) = retrying.next() => drop(busy.remove(&partition)),
                () = stop.cancelled() => break,
            }
        }
        while retrying.next().await.is_some() {}
    }

    async fn wait_for_due_partitions(&self) -> Vec<Partition> {
        sleep(self.retry_delays.first().map_or(POLL, |first| *first).clamp(SHORTEST_POLL, POLL)).await;
        let due = sqlx::query_as(
            "select distinct topic, partition from inbox where consumer = $1 and retry_at <= now()",
        );
        let due = guarded(async { Ok(due.bind(&self.name).fetch_all(&self.pool).await?) }).await;
        due.inspect_err(|error| warn!(consumer = self.name, "cannot look for parked events: {error:#}"))
            .unwrap_or_default()
    }

    async fn retry(&self, partition: Partition, stop: &CancellationToken) -> Partition {
        if let Err(error) = self.retry_all_due(&partition, stop).await {
            warn!(consumer = self.name, ?partition, "cannot retry parked events: {error:#}");
        }
        partition
    }

    /// It ends at an outage, since the rest would only meet it too.
    async fn retry_all_due(&self, partition: &Partition, stop: &CancellationToken) -> Result<()> {
        loop {
            let due = guarded(self.due_in(partition)).await?;
            for first in &due {
                let line = guarded(self.line_from(first)).await?;
                if stop.is_cancelled() || self.settle(partition, &line, Origin::Parked).await? {
                    return Ok(());
                }
            }
            if due.is_empty() {
                return Ok(());
            }
        }
    }

    async fn due_in(&self, partition: &Partition) -> Result<Vec<Due>> {
        let _connection = self.connections.acquire().await?;
        let due = sqlx::query_as(
            "select source, event_id from inbox
             where (consumer, topic, partition) = ($1, $2, $3) and retry_at <= now()
             order by retry_at limit $4",
        );
        Ok(due
            .bind(&self.name)
            .bind(&partition.topic)
            .bind(partition.number)
            .bind(BATCH)
            .fetch_all(&self.pool)
            .await?)
    }

    /// An event that is due. Unless it has failed before, those in line behind it come too.
    async fn line_from(&self, first: &Due) -> Result<Vec<Record>> {
        let _connection = self.connections.acquire().await?;
        let mut line: Vec<Record> = sqlx::query_as(
            "with first as (
                 select * from inbox where (event_id, consumer, source) = ($1, $2, $3) and retry_at <= now()
             )
             select source, event_id, key, kafka_offset, payload, place from first
             union all
             select behind.* from first, lateral (
                 select source, event_id, key, kafka_offset, payload, place from inbox_lines
                 where (consumer, topic, partition, key) = ($2, first.topic, first.partition, first.key)
                   and place > first.place and first.reason is null
                 order by place limit $4) behind
             order by place",
        )
        .bind(&first.event_id)
        .bind(&self.name)
        .bind(&first.source)
        .bind(BATCH - 1)
        .fetch_all(&self.pool)
        .await?;
        for record in &mut line {
            record.event_type = Head::of(&record.payload).ok().map(|head| head.event_type);
        }
        Ok(line)
    }
}
