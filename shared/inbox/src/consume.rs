//! Reads each partition on its own, in batches, and moves its offset after the database has committed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, warn};

use crate::Inbox;
use crate::attempt::Origin;
use crate::group::{Member, Queue};
use crate::inbox::with_grace;
use crate::park::OUTAGE_PAUSE;
use crate::record::{Partition, Record};

/// The most events in one transaction. More saves little, and holds the handlers' locks for longer.
const BATCH: usize = 250;
/// A batch is whatever has arrived, so a steady trickle would cost a transaction for each event.
/// After a batch of fewer than this, the partition rests while more gather. A lone event never waits.
const SMALL_BATCH: usize = 25;
const GATHER: Duration = Duration::from_millis(25);

impl<S: Clone + Send + Sync + 'static> Inbox<S> {
    pub(crate) async fn consume(&self, stop: &CancellationToken) {
        while !stop.is_cancelled() && !self.routes.is_empty() {
            if let Err(error) = self.consume_as_one_member(stop).await {
                error!(consumer = self.name, "the Kafka consumer failed, and is replaced: {error:#}");
                stop.run_until_cancelled(sleep(OUTAGE_PAUSE)).await;
            }
        }
    }

    async fn consume_as_one_member(&self, stop: &CancellationToken) -> Result<()> {
        let member = Arc::new(Member::join(&self.kafka, &self.name, &self.topics())?);
        // A task for each partition, so that decoding one's batch does not keep the others from the database.
        let mut readers = JoinSet::new();
        let outcome = loop {
            tokio::select! {
                assigned = member.next_partition() => match assigned {
                    Ok((partition, queue)) => {
                        readers.spawn(self.clone().read(member.clone(), partition, queue, stop.clone()));
                    }
                    Err(error) => break Err(error),
                },
                Some(Err(panic)) = readers.join_next() => break Err(panic.into()),
                () = stop.cancelled() => {
                    with_grace(stop, async { while readers.join_next().await.is_some() {} }).await;
                    break Ok(());
                }
            }
        };
        readers.shutdown().await;
        if let Some(member) = Arc::into_inner(member) {
            member.leave().await;
        }
        outcome
    }

    /// When the partition moves to another replica, its queue runs dry. A batch in hand is still safe to
    /// finish: both replicas take the partition's lock, and the second finds the events claimed.
    async fn read(self, member: Arc<Member>, partition: Partition, queue: Queue, stop: CancellationToken) {
        let mut batches = queue.stream().ready_chunks(BATCH);
        while let Some(Some(batch)) = stop.run_until_cancelled(batches.next()).await {
            let mut records = Vec::with_capacity(batch.len());
            for message in batch {
                match message {
                    Ok(message) => records.push(Record::new(&message, self.ordered)),
                    Err(error) => warn!(consumer = self.name, ?partition, %error, "cannot read"),
                }
            }
            let is_small = records.len() < SMALL_BATCH;
            let Some(last) = records.last().map(|record| record.kafka_offset) else { continue };

            // A type that nobody here handles is meant for other consumers.
            records.retain(|record| !matches!(self.route_of(&partition, record), Ok(None)));
            while let Err(error) = self.settle(&partition, &records, Origin::Kafka).await {
                warn!(consumer = self.name, ?partition, "waiting for the database: {error:#}");
                if stop.run_until_cancelled(sleep(OUTAGE_PAUSE)).await.is_none() {
                    return;
                }
            }
            if let Err(error) = member.mark_done(&partition, last) {
                debug!(consumer = self.name, ?partition, %error, "the partition has moved");
            }
            if is_small {
                sleep(GATHER).await;
            }
        }
    }
}
