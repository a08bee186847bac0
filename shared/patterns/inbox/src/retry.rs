//! Retries parked events when they are due. Any replica may, whichever partitions it reads.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::Inbox;
use crate::batch::Origin;
use crate::failure::{ATTEMPT_TIMEOUT, with_timeout};
use crate::record::{EventId, Partition, Record};

/// How soon a replay, or an event that another replica parked, is noticed.
const POLL: Duration = Duration::from_secs(1);

/// Keeps a first delay of zero from making the poll a busy loop.
const SHORTEST_POLL: Duration = Duration::from_millis(10);

/// Due events looked up at a time, and events taken from one key's queue at a time.
/// A record can be a megabyte, so this bounds memory.
const BATCH: i64 = 50;

impl<S: Clone + Send + Sync + 'static> Inbox<S> {
    /// A worker polls for the partitions that have due events. Each of those is retried on its own, outside the
    /// worker's round, so that a slow handler in one partition holds up no other.
    pub(crate) async fn keep_retrying(&self, stop: &CancellationToken) {
        let (report_due, mut due) = mpsc::unbounded_channel();
        let pause = self.retry_delays.first().map_or(POLL, |first| *first).clamp(SHORTEST_POLL, POLL);
        let worker = self.worker("retry", ATTEMPT_TIMEOUT).every(pause);
        let mut polling = pin!(worker.run(stop.clone(), || self.find_due_partitions(&report_due)));
        let (mut retrying, mut busy) = (FuturesUnordered::new(), HashSet::new());
        loop {
            tokio::select! {
                Some(partition) = due.recv() => {
                    if busy.insert(partition.clone()) {
                        retrying.push(self.retry(partition, stop));
                    }
                }
                Some(partition) = retrying.next() => drop(busy.remove(&partition)),
                () = &mut polling => break,
                () = stop.cancelled() => break,
            }
        }
        while retrying.next().await.is_some() {}
    }

    async fn find_due_partitions(&self, report_due: &UnboundedSender<Partition>) -> Result<()> {
        let due = sqlx::query_as(
            "select distinct topic, partition from inbox where consumer = $1 and retry_at <= now()",
        );
        for partition in due.bind(&self.name).fetch_all(&self.pool).await? {
            report_due.send(partition)?;
        }
        Ok(())
    }

    async fn retry(&self, partition: Partition, stop: &CancellationToken) -> Partition {
        if let Err(error) = self.retry_all_due(&partition, stop).await {
            warn!(consumer = self.name, ?partition, "cannot retry parked events: {error:#}");
        }
        partition
    }

    /// It stops at the first outage, since the other events would fail in the same way.
    async fn retry_all_due(&self, partition: &Partition, stop: &CancellationToken) -> Result<()> {
        loop {
            let due = with_timeout(self.due_in(partition)).await?;
            for first in &due {
                let queue = with_timeout(self.queue_from(first)).await?;
                if stop.is_cancelled() || self.handle_or_park(partition, &queue, Origin::Parked).await? {
                    return Ok(());
                }
            }
            if due.is_empty() {
                return Ok(());
            }
        }
    }

    async fn due_in(&self, partition: &Partition) -> Result<Vec<EventId>> {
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

    /// Loads an event that is due, and those queued behind it. An event that has failed before is loaded alone,
    /// since it will probably fail again.
    async fn queue_from(&self, first: &EventId) -> Result<Vec<Record>> {
        let _connection = self.connections.acquire().await?;
        let mut queue: Vec<Record> = sqlx::query_as(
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
        queue.iter_mut().for_each(Record::read_type);
        Ok(queue)
    }
}
