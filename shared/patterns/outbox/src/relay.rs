//! The relay: it leads, moves rows to Kafka, and starts again from the table whenever anything fails.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use sqlx::PgPool;
use sqlx::postgres::types::Oid;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::error::Interruption;
use crate::leader::Leader;
use crate::poller::Poller;
use crate::sender::Sender;
use crate::slot::Replication;
use crate::{Error, cdc};

/// Long enough for another replica to take the lead, in case the fault is this one's alone.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How long a relay that stops waits for what it has sent. The next leader repeats whatever is left.
const LAST_ACKNOWLEDGEMENTS: Duration = Duration::from_secs(2);

/// Moves events from the outbox table to Kafka. Run one in every replica: they agree on which does the work.
#[derive(Clone)]
pub struct Relay {
    pool: PgPool,
    kafka: ClientConfig,
    nudge: Arc<Notify>,
    replication: Option<Replication>,
}

impl Relay {
    pub(crate) fn new(pool: &PgPool, kafka: &ClientConfig, nudge: &Arc<Notify>) -> Self {
        Self { pool: pool.clone(), kafka: kafka.clone(), nudge: nudge.clone(), replication: None }
    }

    /// Makes the relay read new events from the write-ahead log instead of polling for them.
    ///
    /// `database_url` names the pool's database, and a role that has the `replication` attribute.
    pub async fn with_cdc(self, database_url: &str) -> Result<Self, Error> {
        let replication = Replication::check(&self.pool, database_url).await?;
        Ok(Self { replication: Some(replication), ..self })
    }

    /// Relays until `stop` is cancelled, through any outage. It can then be run again.
    pub async fn run(&self, stop: CancellationToken) {
        while !stop.is_cancelled() {
            if let Err(error) = self.lead(&stop).await {
                warn!(%error, "the outbox relay starts again");
                metrics::counter!("outbox_relay_restarts_total").increment(1);
                stop.run_until_cancelled(sleep(RETRY_AFTER)).await;
            }
        }
    }

    /// One term as the leader. Nothing outlives it but the table: no connection, producer or slot.
    async fn lead(&self, stop: &CancellationToken) -> Result<(), Interruption> {
        let Some(leader) = stop.run_until_cancelled(Leader::elect(&self.pool)).await.transpose()? else {
            return Ok(());
        };
        info!("this replica relays the outbox");
        let (sender, reports) = Sender::new(&self.kafka)?;
        let (acknowledge, acknowledged) = mpsc::unbounded_channel();
        let table_file = leader.table_file;
        let sending = async {
            let ended = stop.run_until_cancelled(self.send_rows(table_file, &sender)).await;
            let _ = timeout(LAST_ACKNOWLEDGEMENTS, sender.emptied()).await;
            ended.transpose().map(drop)
        };
        // When Kafka fails, the rows that it did take are still deleted.
        let listening = async { Ok(sender.listen(reports, acknowledge).await) };
        let deleting = async { tokio::try_join!(listening, leader.delete_all(acknowledged))?.0.map(drop) };
        let ended = tokio::select! {
            ended = sending => ended,
            ended = deleting => ended,
        };
        // Closing a producer blocks.
        tokio::task::spawn_blocking(|| drop(sender));
        ended
    }

    async fn send_rows(&self, table_file: Oid, sender: &Sender) -> Result<Infallible, Interruption> {
        let mut poller = Poller::new(&self.pool, table_file, &self.nudge, sender).await?;
        match &self.replication {
            Some(replication) => cdc::follow(replication, poller, sender).await,
            None => loop {
                poller.poll().await?;
            },
        }
    }
}
