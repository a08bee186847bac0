//! The heart of the pattern: events are claimed and handled in one transaction.

use std::collections::HashSet;

use anyhow::{Context, Result};
use metrics::counter;
use sqlx::Row;

use crate::failure::{Failure, Fault, Suspect, guarded};
use crate::position::{Position, PositionLost};
use crate::record::{Head, Partition, Record, column};
use crate::route::Route;
use crate::unreadable::check_version;
use crate::{Inbox, Tx, park, table};

/// Where records come from, which decides how they are claimed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// They are the next ones after this position.
    Kafka(Position),
    Parked,
}

impl Origin {
    /// The origin of the records that follow these.
    fn after(self, records: &[Record]) -> Self {
        match self {
            Self::Kafka(position) => Self::Kafka(position.after(records)),
            Self::Parked => Self::Parked,
        }
    }
}

impl<S: Clone + Send + Sync + 'static> Inbox<S> {
    /// Handles each record or parks it, in order, and returns whether any met an outage.
    /// It fails only if the database cannot even park one, or has lost its position.
    pub(crate) async fn settle(
        &self,
        partition: &Partition,
        records: &[Record],
        mut origin: Origin,
    ) -> Result<bool> {
        let mut outage = false;
        let mut batches = vec![records];
        while let Some(batch @ [_, ..]) = batches.pop() {
            let mut in_handler = false;
            let attempt = self.attempt(partition, batch, origin, &mut in_handler);
            let error = match guarded(attempt).await {
                Ok(()) => {
                    origin = origin.after(batch);
                    continue;
                }
                Err(error) if error.is::<PositionLost>() => return Err(error),
                Err(error) => error,
            };
            let Suspect { event_id, error } =
                error.downcast().unwrap_or_else(|error| Suspect { event_id: None, error });
            let [record] = batch else {
                // The suspect runs alone, and the others stay in batches. With no suspect, halving finds one.
                let suspect = batch.iter().position(|record| Some(&record.event_id) == event_id.as_ref());
                let at = suspect.unwrap_or(batch.len() / 2);
                let parts = [&batch[at + 1..], &batch[at..=at], &batch[..at]];
                batches.extend(parts.into_iter().filter(|part| !part.is_empty()));
                continue;
            };
            let failure = Failure::new(&error, in_handler, self.is_outage);
            guarded(self.park(partition, record, &failure, origin)).await?;
            outage |= failure.fault == Fault::Outage;
            if origin == Origin::Parked {
                // The rest are in line behind the one that failed.
                break;
            }
            origin = origin.after(batch);
        }
        Ok(outage)
    }

    /// `in_handler` says whose turn it was if this fails, even if it is cut off and so returns no error.
    async fn attempt(
        &self,
        partition: &Partition,
        records: &[Record],
        origin: Origin,
        in_handler: &mut bool,
    ) -> Result<()> {
        for record in records {
            let suspect = |error| Suspect { event_id: Some(record.event_id.clone()), error };
            (self.check)(&record.payload).map_err(suspect)?;
        }
        let mut steps = Vec::new();
        for run in records.chunk_by(|a, b| a.event_type == b.event_type) {
            let route = self.route_of(partition, &run[0])?.context("this consumer has no handler for it")?;
            steps.push((run.len(), route(&self.state, run).await?));
        }

        let _connection = self.connections.acquire().await?;
        let mut tx = table::lock(&self.pool, &self.name, partition).await?;
        let claimed = match origin {
            Origin::Kafka(_) => self.claim_new(&mut tx, partition, records).await?,
            Origin::Parked => self.claim_parked(&mut tx, partition, records).await?,
        };
        *in_handler = true;
        let mut start = 0;
        for (length, apply) in steps {
            apply(&mut tx, &self.state, &claimed[start..start + length]).await?;
            start += length;
        }
        // If a handler swallowed a failed statement, a commit would roll back and still report success.
        // Either of these statements fails then.
        match origin {
            Origin::Kafka(from) => from.advance(from.after(records), &mut *tx, &self.name, partition).await?,
            Origin::Parked => _ = sqlx::query("select").execute(&mut *tx).await?,
        }
        *in_handler = false;
        tx.commit().await?;

        let handled = claimed.iter().filter(|claimed| **claimed).count() as u64;
        counter!("inbox_handled_total", "consumer" => self.name.clone()).increment(handled);
        Ok(())
    }

    /// The handler for a record's type, if there is one. It fails for a record that is no event,
    /// and for a newer version of a type that has a handler.
    pub(crate) fn route_of(&self, partition: &Partition, record: &Record) -> Result<Option<&Route<S>>> {
        let find = |event_type: &str| {
            let routes = || self.routes.iter().filter(|(on, _)| on.topic == partition.topic);
            match routes().find(|(on, _)| on.event_type == event_type) {
                Some((_, route)) => Ok(Some(route)),
                None => {
                    routes().try_for_each(|(on, _)| check_version(event_type, on.event_type)).map(|()| None)
                }
            }
        };
        Ok(match &record.event_type {
            Some(event_type) => find(event_type)?,
            None => find(&Head::of(&record.payload)?.event_type)?,
        })
    }

    /// Claims the events that were never seen and whose key is free.
    async fn claim_new(&self, tx: &mut Tx, partition: &Partition, records: &[Record]) -> Result<Vec<bool>> {
        let inserted = sqlx::query(
            "insert into inbox (consumer, source, event_id)
             select $1, source, event_id
             from unnest($4::text[], $5::text[], $6::text[]) as new (source, event_id, key)
             where not exists (select from inbox_lines as line
                               where (consumer, topic, partition, line.key) = ($1, $2, $3, new.key))
             on conflict do nothing
             returning source, event_id",
        )
        .bind(&self.name)
        .bind(&partition.topic)
        .bind(partition.number)
        .bind(column(records, |record| &record.source))
        .bind(column(records, |record| &record.event_id))
        .bind(column(records, |record| record.key.as_deref()))
        .fetch_all(&mut **tx)
        .await?;
        if inserted.len() == records.len() {
            return Ok(vec![true; records.len()]);
        }

        park::join_lines(tx, &self.name, partition, records).await?;
        // Each is taken out as it is found, so of two copies in one batch only the first counts.
        let mut inserted: HashSet<(&str, &str)> =
            inserted.iter().map(|row| (row.get(0), row.get(1))).collect();
        Ok(column(records, |record| inserted.remove(&(record.source.as_str(), record.event_id.as_str()))))
    }

    /// Claims a parked event and those in line behind it, unless another replica was quicker.
    async fn claim_parked(
        &self,
        tx: &mut Tx,
        partition: &Partition,
        records: &[Record],
    ) -> Result<Vec<bool>> {
        let claimed = sqlx::query(
            "update inbox set state = 'done', changed_at = now(), payload = null, retry_at = null
             from unnest($2::text[], $3::text[]) as line (source, event_id)
             where (inbox.event_id, consumer, inbox.source) = (line.event_id, $1, line.source)
               and (select retry_at <= now() and key is not distinct from $4 from inbox
                    where (event_id, consumer, source) = ($3[1], $1, $2[1]))",
        )
        .bind(&self.name)
        .bind(column(records, |record| &record.source))
        .bind(column(records, |record| &record.event_id))
        .bind(&records[0].key)
        .execute(&mut **tx)
        .await?
        .rows_affected()
            > 0;
        if claimed {
            park::call_next(tx, &self.name, partition, records[0].key.as_deref()).await?;
        }
        Ok(vec![claimed; records.len()])
    }
}
