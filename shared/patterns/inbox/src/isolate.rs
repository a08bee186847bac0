//! Finds the event that makes a batch fail, so that it is parked and the others are handled.

use anyhow::Result;

use crate::Inbox;
use crate::batch::{Batch, Origin};
use crate::failure::{EventError, Failure, FailureKind, with_timeout};
use crate::position::PositionLost;
use crate::record::{Partition, Record};

impl<S> Inbox<S> {
    /// Handles or parks each record, in order, and returns whether any met an outage.
    /// It fails only if the database cannot even park a record, or has lost its position.
    pub(crate) async fn handle_or_park(
        &self,
        partition: &Partition,
        records: &[Record],
        mut origin: Origin,
    ) -> Result<bool> {
        let mut met_outage = false;
        // A stack, with the earliest records on top.
        let mut to_do = vec![records];
        while let Some(records) = to_do.pop() {
            if records.is_empty() {
                continue;
            }
            let mut batch = Batch::new(self, partition, records, origin);
            if let Err(error) = with_timeout(batch.attempt()).await {
                if error.is::<PositionLost>() {
                    return Err(error);
                }
                let EventError { event_id, error } =
                    error.downcast().unwrap_or_else(|error| EventError { event_id: None, error });
                if records.len() > 1 {
                    to_do.extend(split(records, event_id).into_iter().rev());
                    continue;
                }
                let failure = Failure::new(&error, batch.in_handler, self.is_outage);
                with_timeout(self.park(partition, &records[0], &failure, origin)).await?;
                met_outage |= failure.kind == FailureKind::Outage;
                if origin == Origin::Parked {
                    // The rest have the same key, so they stay queued behind the one that failed.
                    break;
                }
            }
            origin = origin.after(records);
        }
        Ok(met_outage)
    }
}

/// The records before the failed one, that one alone, and those after it. If the error named no event, as a batch
/// handler's does not, the middle one is taken, and repeated splitting finds the right one.
fn split(records: &[Record], failed_id: Option<String>) -> [&[Record]; 3] {
    let failed = records.iter().position(|record| Some(&record.event_id) == failed_id.as_ref());
    let at = failed.unwrap_or(records.len() / 2);
    [&records[..at], &records[at..=at], &records[at + 1..]]
}
