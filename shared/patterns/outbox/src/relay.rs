//! Runs the relay's loops in the replica that leads, and starts them again whenever anything fails.
//!
//! The time from taking the leader's lock to losing it is a term. Each term has its own connections, producer and
//! replication slot, so all that the next one inherits is the table.

use std::time::Duration;

use futures::{FutureExt, TryFutureExt};
use rdkafka::ClientConfig;
use sqlx::PgPool;
use sqlx::postgres::types::Oid;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::info;
use worker::{WakeUp, Worker};

use crate::error::Interruption;
use crate::leader::Leader;
use crate::pattern;
use crate::reader::Reader;
use crate::sender::{Acknowledgements, Reports, Sender};

/// The relay's loops share one name, and so one gauge. Which of them run depends on which replica leads, and a
/// gauge for each would go stale on a healthy replica.
pub(crate) const WORKER: &str = "outbox-relay";
/// Long enough for another replica to take the lead, in case only this one has the problem.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// How long a relay that stops waits for Kafka to acknowledge what it has sent. The next leader resends the rest.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Moves events from the outbox table to Kafka. Run one in every replica: they agree on which does the work.
#[derive(Clone)]
pub struct Relay {
    pub(crate) pool: PgPool,
    pub(crate) kafka: ClientConfig,
    pub(crate) wake_up: WakeUp,
    #[cfg(feature = "cdc")]
    pub(crate) replication: Option<crate::slot::Replication>,
}

impl Relay {
    /// Makes the relay read new events from the write-ahead log instead of polling for them.
    ///
    /// `database_url` names the pool's database, and a role that has the `replication` attribute.
    #[cfg(feature = "cdc")]
    pub async fn with_cdc(self, database_url: &str) -> Result<Self, crate::Error> {
        let replication = crate::slot::Replication::check(&self.pool, database_url).await?;
        Ok(Self { replication: Some(replication), ..self })
    }

    /// Relays until `stop` is cancelled, through any outage. It can then be run again.
    pub async fn run(&self, stop: CancellationToken) {
        let count_restart = |_: &Interruption| metrics::counter!("outbox_relay_restarts_total").increment(1);
        // A healthy term has no end, so the deadlines are on the rounds of the loops inside it.
        let worker = Worker::new(WORKER, Duration::MAX).every(RETRY_AFTER);
        worker.run(stop.clone(), || self.run_term(&stop).inspect_err(count_restart)).await;
    }

    /// Waits to become the leader, and relays until `stop` or the first failure.
    async fn run_term(&self, stop: &CancellationToken) -> Result<(), Interruption> {
        let Some(elected) = stop.run_until_cancelled(Leader::elect(&self.pool)).await else { return Ok(()) };
        let leader = elected?;
        info!("this replica relays the outbox");
        let table_file = leader.table_file;
        let (sender, reports) = Sender::new(&self.kafka)?;
        let result = tokio::select! {
            result = self.send_until(stop, table_file, &sender) => result,
            result = delete_until_failure(leader, &sender, reports) => result,
        };
        // Closing a producer blocks.
        tokio::task::spawn_blocking(|| drop(sender));
        result
    }

    async fn send_until(
        &self,
        stop: &CancellationToken,
        table_file: Oid,
        sender: &Sender,
    ) -> Result<(), Interruption> {
        let sending = async { pattern::send_rows(Reader::connect(self, table_file).await?, sender).await };
        let ended = stop.run_until_cancelled(sending).await;
        let _ = timeout(STOP_GRACE, sender.all_deleted()).await;
        ended.map_or(Ok(()), |Err(failure)| Err(failure))
    }
}

/// A failure of the database ends this at once. After one of Kafka, the rows that it did store are deleted first,
/// so that the next term does not send them again.
async fn delete_until_failure(leader: Leader, sender: &Sender, reports: Reports) -> Result<(), Interruption> {
    let (acknowledge, acknowledged) = mpsc::unbounded_channel();
    let forwarding = sender.forward_until_failure(reports, acknowledge).map(Ok);
    let (Err(kafka_failure), ()) =
        tokio::try_join!(forwarding, pattern::delete_rows(Acknowledgements(acknowledged), leader))?;
    Err(kafka_failure)
}
