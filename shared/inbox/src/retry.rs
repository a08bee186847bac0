//! Tries parked events again when they are due. Any replica may, whichever partitions it reads.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::Inbox;
use crate::attempt::{Origin, guarded};
use crate::record::{Head, Partition, Record};

/// How soon a replay, or an event that another replica parked, is noticed.
const POLL: Duration = Duration::from_secs(1);

/// Keeps a first delay of zero from making the poll a busy loop.
const SHORTEST_POLL: Duration = Duration::from_millis(10);

/// Events taken from one line at a time. A record can be a megabyte, so this bounds memory.
const LINE_BATCH: i64 = 50;

/// Due events looked up at a time, over all partitions.
const ROUND: i64 = 500;

#[derive(sqlx::FromRow)]
struct Due {
    #[sqlx(flatten)]
    partition: Partition,
    source: String,
    event_id: String,
}

impl<S: Send + Sync + 'static> Inbox<S> {
    pub(crate) async fn keep_retrying(&self, stop: &CancellationToken) {
        let poll = self.retry_delays.first().map_or(POLL, |first| *first).clamp(SHORTEST_POLL, POLL);
        while !stop.is_cancelled() {
            match self.retry_round(stop).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => warn!(consumer = self.name, "cannot retry parked events: {error:#}"),
            }
            stop.run_until_cancelled(sleep(poll)).await;
        }
    }

    /// Retries what is due, the partitions side by side. Returns whether to go on without a pause.
    async fn retry_round(&self, stop: &CancellationToken) -> Result<bool> {
        let due = sqlx::query_as(
            "select topic, partition, source, event_id
             from (select * from inbox where consumer = $1 and retry_at <= now() order by retry_at limit $2) due
             order by topic, partition, retry_at",
        )
        .bind(&self.name)
        .bind(ROUND);
        let due: Vec<Due> = guarded(async { Ok(due.fetch_all(&self.pool).await?) }).await?;

        let partitions: Vec<_> = due
            .chunk_by(|a, b| a.partition == b.partition)
            .map(|due| self.retry_partition(due, stop))
            .collect();
        let outages: Vec<bool> = join_all(partitions).await.into_iter().collect::<Result<_>>()?;
        Ok(!due.is_empty() && !outages.contains(&true))
    }

    /// Returns whether it met an outage. It ends there, since the rest would only meet it too.
    async fn retry_partition(&self, due: &[Due], stop: &CancellationToken) -> Result<bool> {
        for first in due.iter().take_while(|_| !stop.is_cancelled()) {
            let line = guarded(self.line_from(first)).await?;
            if !line.is_empty() && self.settle(&first.partition, &line, Origin::Parked).await? {
                return Ok(true);
            }
        }
        Ok(false)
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
        .bind(LINE_BATCH - 1)
        .fetch_all(&self.pool)
        .await?;
        for record in &mut line {
            record.event_type = Head::of(&record.payload).ok().map(|head| head.event_type);
        }
        Ok(line)
    }
}
