//! One attempt at a batch of records: the steps that [`pattern::handle_once`] calls, and the same for a retry.

use std::collections::HashSet;

use anyhow::{Context, Result};
use metrics::counter;
use sqlx::postgres::PgArguments;
use sqlx::query::QueryAs;
use sqlx::{AssertSqlSafe, Postgres};

use crate::dispatch::Apply;
use crate::failure::EventError;
use crate::position::Position;
use crate::record::{EventId, Partition, Record, column};
use crate::{Inbox, Tx, pattern, queue, table};

/// Where records come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// From Kafka, where they are the next ones after this position.
    Kafka(Position),
    /// From the table: a parked event that is due, and any that are queued behind it.
    Parked,
}

impl Origin {
    /// The origin of the records that follow these.
    pub fn after(self, records: &[Record]) -> Self {
        match self {
            Self::Kafka(position) => Self::Kafka(position.after(records)),
            Self::Parked => Self::Parked,
        }
    }
}

pub(crate) struct Batch<'a, S> {
    inbox: &'a Inbox<S>,
    partition: &'a Partition,
    records: &'a [Record],
    origin: Origin,
    /// The handler for each run of records that have one type, and the length of that run.
    handlers: Vec<(usize, Apply<S>)>,
    handled: usize,
    /// A timeout inside a handler counts against the event. One in the inbox's own SQL does not.
    /// A timeout drops the attempt with no word on where it was, so this flag records that.
    pub in_handler: bool,
}

impl<'a, S> Batch<'a, S> {
    pub fn new(inbox: &'a Inbox<S>, partition: &'a Partition, records: &'a [Record], origin: Origin) -> Self {
        Self { inbox, partition, records, origin, handlers: Vec::new(), handled: 0, in_handler: false }
    }

    /// Decodes and fetches with no transaction open, and then handles all the records in one.
    pub async fn attempt(&mut self) -> Result<()> {
        let inbox = self.inbox;
        for record in self.records {
            let name_event = |error| EventError { event_id: Some(record.event_id.clone()), error };
            (inbox.check)(&record.payload).map_err(name_event)?;
        }
        for run in self.records.chunk_by(|a, b| a.event_type == b.event_type) {
            let prepare =
                inbox.handler_for(self.partition, &run[0])?.context("this consumer has no handler for it")?;
            self.handlers.push((run.len(), prepare(&inbox.state, run).await?));
        }
        let _connection = inbox.connections.acquire().await?;
        match self.origin {
            Origin::Kafka(_) => pattern::handle_once(self).await?,
            Origin::Parked => self.handle_parked().await?,
        }
        counter!("inbox_handled_total", "consumer" => inbox.name.clone()).increment(self.handled as u64);
        Ok(())
    }

    /// A parked event has its row already, so it is marked as done where a new one is inserted.
    async fn handle_parked(&mut self) -> Result<()> {
        let mut tx = self.begin().await?;
        let ids = queue::take_if_due(&mut tx, &self.inbox.name, self.partition, self.records).await?;
        self.call_handlers(&mut tx, ids).await?;
        self.save_position(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    /// Opens a transaction that holds the partition's lock.
    pub async fn begin(&mut self) -> sqlx::Result<Tx> {
        table::lock(&self.inbox.pool, &self.inbox.name, self.partition).await
    }

    /// Lets `statement` read the records as the table `batch`. That leaves out a record whose key has a parked or
    /// dead event, which it must not overtake. [`Batch::save_position`] queues such a record.
    pub fn with_clause_before(&self, statement: &'static str) -> QueryAs<'a, Postgres, EventId, PgArguments> {
        sqlx::query_as(AssertSqlSafe(format!(
            "with batch as (
                 select $1::text as consumer, source, event_id
                 from unnest($4::text[], $5::text[], $6::text[]) as new (source, event_id, key)
                 where not exists (select from inbox_lines as queued
                                   where (consumer, topic, partition, queued.key) = ($1, $2, $3, new.key)))
             {statement}"
        )))
        .bind(&self.inbox.name)
        .bind(&self.partition.topic)
        .bind(self.partition.number)
        .bind(column(self.records, |record| &record.source))
        .bind(column(self.records, |record| &record.event_id))
        .bind(column(self.records, |record| record.key.as_deref()))
    }

    /// Gives the records that have these ids to their handlers, in order.
    pub async fn call_handlers(&mut self, tx: &mut Tx, ids: Vec<EventId>) -> Result<()> {
        self.handled = ids.len();
        let is_new = if ids.len() == self.records.len() {
            vec![true; ids.len()]
        } else {
            // Each id is removed as it is found, so of two copies in one batch only the first is handled.
            let mut ids: HashSet<_> = ids.iter().map(|id| (&id.source, &id.event_id)).collect();
            column(self.records, |record| ids.remove(&(&record.source, &record.event_id)))
        };
        self.in_handler = true;
        let mut start = 0;
        for (length, apply) in self.handlers.drain(..) {
            apply(tx, &self.inbox.state, &is_new[start..start + length]).await?;
            start += length;
        }
        Ok(())
    }

    /// Moves the stored position past the records, and queues those that were held back by their key.
    ///
    /// Its first statement also checks the handlers' work, so `in_handler` covers it. If a handler swallowed an SQL
    /// error, a commit would roll back and still report success, but any other statement fails.
    pub async fn save_position(&mut self, tx: &mut Tx) -> Result<()> {
        let (consumer, partition, records) = (&self.inbox.name, self.partition, self.records);
        match self.origin {
            Origin::Kafka(from) => from.advance(from.after(records), &mut **tx, consumer, partition).await?,
            // The position passed these records when they were parked.
            Origin::Parked => _ = sqlx::query("select").execute(&mut **tx).await?,
        }
        self.in_handler = false;
        if self.origin != Origin::Parked && self.handled < records.len() {
            queue::append_if_blocked(tx, consumer, partition, records).await?;
        }
        Ok(())
    }
}
