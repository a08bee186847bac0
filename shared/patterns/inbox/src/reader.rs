//! Reads one partition in batches. Whatever fails, it starts again from the position in the database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};
use uuid::Uuid;

use crate::Inbox;
use crate::batch::Origin;
use crate::failure::with_timeout;
use crate::group::{Assignment, Member};
use crate::park::OUTAGE_PAUSE;
use crate::position::{Position, PositionLost};
use crate::record::Record;

/// The most events in one transaction. More saves little, and holds the handlers' locks for longer.
const BATCH: usize = 250;
/// A batch is whatever has arrived, so a steady trickle would cost a transaction for each event.
/// After a batch of fewer than this, the reader pauses while more arrive. A lone event never waits.
const SMALL_BATCH: usize = 25;
const GATHER: Duration = Duration::from_millis(25);
/// How often an idle reader checks whether the database was restored, or its topic deleted and made again.
const CHECK_WHEN_IDLE: Duration = Duration::from_secs(10);
/// How long a topic's id is cached, so that a busy partition does not ask before each batch.
const TOPIC_ID_FRESH_FOR: Duration = Duration::from_millis(250);

/// librdkafka does not notice a recreated topic, and would go on in the new topic at the old one's offset.
#[derive(Debug, thiserror::Error)]
#[error("{0} was deleted and made again, and will be read from its start")]
struct TopicRecreated(String);

pub(crate) struct Reader<S> {
    inbox: Inbox<S>,
    member: Arc<Member>,
    assignment: Assignment,
    /// The topic's id, and when Kafka was last asked for it.
    topic_id: Option<(Uuid, Instant)>,
    /// Set once Kafka has gone back to this offset by itself, because the end of the log was cut off.
    truncated_at: Option<i64>,
}

impl<S: Clone + Send + Sync + 'static> Reader<S> {
    pub fn new(inbox: Inbox<S>, member: Arc<Member>, assignment: Assignment) -> Self {
        Self { inbox, member, assignment, topic_id: None, truncated_at: None }
    }

    /// Reads whenever the partition is this replica's, until `stop`. It fails if the topic is made again.
    pub async fn run(mut self, stop: CancellationToken) -> Result<()> {
        while stop.run_until_cancelled(self.assignment.wait_until_ours()).await.is_some() {
            match self.read(&stop).await {
                Ok(()) => {}
                Err(error) if error.is::<TopicRecreated>() => return Err(error),
                Err(error) => {
                    let (consumer, partition) = (&self.inbox.name, &self.assignment.partition);
                    warn!(
                        consumer,
                        ?partition,
                        "reading will start again from the stored position: {error:#}"
                    );
                    stop.run_until_cancelled(sleep(OUTAGE_PAUSE)).await;
                }
            }
        }
        Ok(())
    }

    /// Reads until the partition moves or `stop`. If it moves during a batch, that batch is still safe to finish:
    /// both replicas take the partition's lock, and the second finds the events' ids in the table.
    async fn read(&mut self, stop: &CancellationToken) -> Result<()> {
        let Some(mut position) =
            stop.run_until_cancelled(with_timeout(self.seek_to_position())).await.transpose()?
        else {
            return Ok(());
        };
        while let Some(Some(records)) = stop.run_until_cancelled(self.next_batch()).await {
            if records.is_empty() {
                stop.run_until_cancelled(self.check_while_idle(position)).await.transpose()?;
                continue;
            }
            let is_small = records.len() < SMALL_BATCH;
            self.check_offsets_rise(position, &records)?;
            self.topic_id().await?;
            position = self.handle(position, records).await?;
            if let Err(error) = self.member.copy_position(&self.assignment.partition, position) {
                debug!(consumer = self.inbox.name, %error, "the partition has moved");
            }
            if is_small {
                sleep(GATHER).await;
            }
        }
        Ok(())
    }

    async fn seek_to_position(&mut self) -> Result<Position> {
        let topic_id = self.topic_id().await?;
        let (Inbox { name, pool, connections, .. }, partition) = (&self.inbox, &self.assignment.partition);
        let group = self.member.group_offset(partition).await?;

        let connection = connections.acquire().await?;
        let stored = Position::load(pool, name, partition).await?;
        let mut position = Position::to_start(topic_id, stored, group);
        position.next_offset = position.next_offset.min(self.truncated_at.unwrap_or(i64::MAX));
        if stored != Some(position) {
            position.store(pool, name, partition).await?;
        }
        drop(connection);

        self.member.seek(partition, position, group).await?;
        self.truncated_at = None;
        Ok(position)
    }

    /// The records that have arrived, or an empty batch after 5 to 10 idle seconds. `None` means that the
    /// partition has moved to another replica.
    async fn next_batch(&mut self) -> Option<Vec<Record>> {
        let Assignment { partition, queue, is_ours } = &mut self.assignment;
        let mut batches = queue.stream().ready_chunks(BATCH);
        let batch = tokio::select! {
            batch = batches.next() => batch?,
            _ = is_ours.changed() => return None,
            // Spread out, so that a consumer's partitions do not all want a connection at once.
            () = sleep(CHECK_WHEN_IDLE.mul_f64(0.5 + fastrand::f64() / 2.0)) => Vec::new(),
        };
        // If the partition has moved away and back, these records start at the group's offset, and not at our position.
        if is_ours.has_changed().ok()? {
            return None;
        }
        let messages = batch.into_iter().filter_map(|message| {
            message
                .inspect_err(|error| warn!(consumer = self.inbox.name, ?partition, %error, "cannot read"))
                .ok()
        });
        Some(messages.map(|message| Record::new(&message, self.inbox.ordered)).collect())
    }

    /// Handles or parks the records, and returns the position after them.
    async fn handle(&self, from: Position, mut records: Vec<Record>) -> Result<Position> {
        let (partition, end) = (&self.assignment.partition, from.after(&records));
        // A type that nobody here handles is meant for other consumers.
        records.retain(|record| !matches!(self.inbox.handler_for(partition, record), Ok(None)));
        self.inbox.handle_or_park(partition, &records, Origin::Kafka(from)).await?;
        // The batch ended with skipped records, which no transaction has moved the position past.
        if from.after(&records) != end {
            with_timeout(self.advance(from.after(&records), end)).await?;
        }
        Ok(end)
    }

    async fn advance(&self, from: Position, to: Position) -> Result<()> {
        let _connection = self.inbox.connections.acquire().await?;
        from.advance(to, &self.inbox.pool, &self.inbox.name, &self.assignment.partition).await
    }

    /// Fails if the topic was recreated or the position lost. Other errors are outages, which an idle reader ignores.
    async fn check_while_idle(&mut self, position: Position) -> Result<()> {
        let check = async {
            self.topic_id().await?;
            self.advance(position, position).await
        };
        match with_timeout(check).await {
            Err(error) if error.is::<TopicRecreated>() || error.is::<PositionLost>() => Err(error),
            _ => Ok(()),
        }
    }

    fn check_offsets_rise(&mut self, position: Position, records: &[Record]) -> Result<()> {
        let mut next = position.next_offset;
        for Record { kafka_offset, .. } in records {
            if *kafka_offset < next {
                self.truncated_at = Some(*kafka_offset);
                bail!("Kafka went back from offset {next} to {kafka_offset}");
            }
            next = kafka_offset + 1;
        }
        Ok(())
    }

    /// The topic's id. It fails with [`TopicRecreated`] if that is not the one that this reader began with.
    async fn topic_id(&mut self) -> Result<Uuid> {
        if let Some((id, _)) = self.topic_id.filter(|(_, asked)| asked.elapsed() < TOPIC_ID_FRESH_FOR) {
            return Ok(id);
        }
        let (topic, asked) = (&self.assignment.partition.topic, Instant::now());
        let id = self.member.topic_ids.of(topic).await?;
        ensure!(self.topic_id.is_none_or(|(first, _)| first == id), TopicRecreated(topic.clone()));
        self.topic_id = Some((id, asked));
        Ok(id)
    }
}
