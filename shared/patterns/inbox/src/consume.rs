//! Joins the consumer's group, and runs a reader for each partition that the group gives it.

use std::sync::Arc;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::error;

use crate::Inbox;
use crate::group::Member;
use crate::inbox::with_grace;
use crate::park::OUTAGE_PAUSE;
use crate::reader::Reader;

impl<S: Clone + Send + Sync + 'static> Inbox<S> {
    pub(crate) async fn consume(&self, stop: &CancellationToken) {
        while !stop.is_cancelled() && !self.handlers.is_empty() {
            if let Err(error) = self.consume_as_one_member(stop).await {
                error!(consumer = self.name, "the Kafka consumer failed, and is replaced: {error:#}");
                metrics::counter!("inbox_restarts_total", "consumer" => self.name.clone()).increment(1);
                stop.run_until_cancelled(sleep(OUTAGE_PAUSE)).await;
            }
        }
    }

    async fn consume_as_one_member(&self, stop: &CancellationToken) -> Result<()> {
        let topics = self.topics();
        let member = Arc::new(Member::join(&self.kafka, &self.name, &topics)?);
        // A task for each partition, so that decoding one's batch does not keep the others from the database.
        let mut readers = JoinSet::new();
        let mut coordinator_lost = Box::pin(member.watch_coordinator(topics[0]));
        let result = loop {
            tokio::select! {
                error = &mut coordinator_lost => break Err(error),
                assignment = member.next_partition() => match assignment {
                    Ok(assignment) => {
                        readers.spawn(Reader::new(self.clone(), member.clone(), assignment).run(stop.clone()));
                    }
                    Err(error) => break Err(error),
                },
                // Before the stop, a reader ends only if its topic was recreated. That needs a new Kafka client.
                Some(ended) = readers.join_next() => match ended {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => break Err(error),
                    Err(panic) => break Err(panic.into()),
                },
                () = stop.cancelled() => {
                    with_grace(stop, async { while readers.join_next().await.is_some() {} }).await;
                    break Ok(());
                }
            }
        };
        drop(coordinator_lost);
        readers.shutdown().await;
        if let Some(member) = Arc::into_inner(member) {
            member.leave().await;
        }
        result
    }
}
