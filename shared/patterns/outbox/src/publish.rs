//! The publisher's API: checks events, and turns them into rows for [`pattern::store`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use events::{Envelope, Event};
use rdkafka::ClientConfig;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, PgPool, Postgres, Transaction};
use worker::WakeUp;

use crate::{Error, Relay, pattern};

/// The most that an event's envelope and key may take together.
///
/// A Kafka record may take 1,000,000 bytes with its framing. A larger event would stay in the table for ever.
pub const MAX_EVENT_BYTES: usize = 999_000;

/// Where a service publishes its events. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Outbox {
    source: Arc<str>,
    event_types: Arc<Vec<&'static str>>,
    topics: Arc<Vec<&'static str>>,
    wake_up: WakeUp,
    keeps_journal: Arc<AtomicBool>,
}

impl Outbox {
    /// An outbox whose events carry `source` as their CloudEvents source, such as `/parcels`.
    pub fn new(source: &str) -> Self {
        Self {
            source: source.into(),
            event_types: Arc::default(),
            topics: Arc::default(),
            wake_up: WakeUp::default(),
            keeps_journal: Arc::default(),
        }
    }

    /// Declares a type of event. No other can be published, so [`Outbox::event_types`] is always complete.
    #[must_use]
    pub fn publishes<E: Event>(mut self) -> Self {
        Arc::make_mut(&mut self.event_types).push(E::TYPE);
        Arc::make_mut(&mut self.topics).push(E::TOPIC);
        self
    }

    /// The types that were declared.
    pub fn event_types(&self) -> Vec<&'static str> {
        self.event_types.to_vec()
    }

    /// The topic of each type that was declared. Create these: the relay does not.
    pub fn topics(&self) -> Vec<&'static str> {
        self.topics.to_vec()
    }

    /// From now on, this outbox and its clones also list each event in the table `outbox_journal`.
    ///
    /// An audit can compare that list with the consumers' inboxes. [`prune_journal`](crate::prune_journal) bounds it.
    pub fn keep_journal(&self) {
        self.keeps_journal.store(true, Ordering::Relaxed);
    }

    /// Stores an event, which reaches Kafka if and only if `tx` commits.
    ///
    /// Call it after the write that the event reports. That row's lock then keeps the key's events in order.
    pub async fn publish<E: Event>(
        &self,
        tx: &mut Transaction<'_, Postgres>,
        event: &E,
    ) -> Result<(), Error> {
        self.publish_all(tx, std::slice::from_ref(event)).await
    }

    /// Stores many events, in order, with one statement. If one is refused, none is stored.
    pub async fn publish_all<E: Event>(
        &self,
        tx: &mut Transaction<'_, Postgres>,
        events: &[E],
    ) -> Result<(), Error> {
        if !self.event_types.contains(&E::TYPE) {
            return Err(Error::Undeclared(E::TYPE));
        }
        if events.is_empty() {
            return Ok(());
        }
        let (ids, keys, payloads) =
            events.iter().map(|event| self.encode(event)).collect::<Result<_, _>>()?;
        let journal = self.keeps_journal.load(Ordering::Relaxed);
        pattern::store(tx, NewEvents { topic: E::TOPIC, event_type: E::TYPE, ids, keys, payloads, journal })
            .await?;
        // This wakes only this replica's relay. PostgreSQL's `notify` would reach them all, but it makes the
        // commits that use it wait for each other.
        self.wake_up.wake();
        Ok(())
    }

    /// A relay that polls the table. `kafka` holds the brokers and any credentials.
    pub fn relay(&self, pool: &PgPool, kafka: &ClientConfig) -> Relay {
        Relay {
            pool: pool.clone(),
            kafka: kafka.clone(),
            wake_up: self.wake_up.clone(),
            #[cfg(feature = "cdc")]
            replication: None,
        }
    }

    /// The event's id, its key, and its envelope as JSON.
    fn encode<E: Event>(&self, event: &E) -> Result<(String, String, String), Error> {
        let envelope = Envelope::new(&self.source, event);
        let payload = serde_json::to_string(&envelope)?;
        let bytes = envelope.partitionkey.len() + payload.len();
        if bytes > MAX_EVENT_BYTES {
            return Err(Error::TooLarge { bytes, limit: MAX_EVENT_BYTES });
        }
        Ok((envelope.id, envelope.partitionkey, payload))
    }
}

/// Events of one type, as columns.
pub(crate) struct NewEvents {
    topic: &'static str,
    event_type: &'static str,
    ids: Vec<String>,
    keys: Vec<String>,
    payloads: Vec<String>,
    journal: bool,
}

impl NewEvents {
    /// Lets `statement` read these events as the table `new_events`, where `n` is their order.
    /// The journal is written by the same statement, which saves a round trip.
    pub fn with_clause_before(self, statement: &'static str) -> Query<'static, Postgres, PgArguments> {
        let sql = format!(
            "with new_events as (
                 select $1::text as topic, * from unnest($2::text[], $3::text[]) with ordinality as event (key, payload, n)),
             journal as (
                 insert into outbox_journal (event_id, type, key)
                 select id, $4, key from unnest($5::text[], $2::text[]) as event (id, key) where $6)
             {statement}"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(self.topic).bind(self.keys).bind(self.payloads);
        query.bind(self.event_type).bind(self.ids).bind(self.journal)
    }
}
