//! Gives the relay its next rows: by polling the table, or from the write-ahead log once CDC has taken over.

use std::time::Duration;

use sqlx::postgres::types::Oid;
use worker::{Found, Worker};

use crate::error::Interruption;
use crate::poller::Poller;
use crate::relay::{Relay, WORKER};
use crate::table::Row;

/// The pause between reads while events flow: about as long as a commit takes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// The pause when all is quiet, and so the longest wait for an event that another replica published.
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A new leader's first read may have to step over millions of deleted rows.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Reader {
    poller: Poller,
    worker: Worker,
    last_found: Found,
    #[cfg(feature = "cdc")]
    cdc: Option<crate::cdc::Cdc>,
}

impl Reader {
    pub async fn connect(relay: &Relay, table_file: Oid) -> Result<Self, Interruption> {
        let worker = Worker::new(WORKER, READ_TIMEOUT).backing_off(SHORTEST_PAUSE, LONGEST_PAUSE);
        Ok(Self {
            poller: Poller::connect(&relay.pool, table_file).await?,
            // `publish` wakes the relay before its transaction commits.
            worker: worker.woken_by(&relay.wake_up).wake_up_delay(SHORTEST_PAUSE),
            last_found: Found::More,
            #[cfg(feature = "cdc")]
            cdc: relay.replication.clone().map(crate::cdc::Cdc::new),
        })
    }

    /// Committed rows that this term has not read yet, oldest first. There may be none.
    pub async fn next_rows(&mut self) -> Result<Vec<Row>, Interruption> {
        // A backlog is quicker to read from the table, and the server need not keep its log meanwhile.
        #[cfg(feature = "cdc")]
        if let Some(cdc) = &mut self.cdc
            && self.last_found != Found::More
            && let Some(rows) = cdc.next_rows(&mut self.poller).await?
        {
            return Ok(rows);
        }
        self.worker.pause(self.last_found).await;
        let (rows, found) = self.worker.round(self.poller.read()).await??;
        self.last_found = found;
        Ok(rows)
    }
}
