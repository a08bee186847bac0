//! Joins a service to Kafka: its outbox's relay and its inboxes.

mod consumers;
mod dead_letters;

use std::mem;
use std::time::Duration;

use anyhow::Context;
use axum::extract::State;
use axum::routing::post;
use clap::{Args, ValueEnum};
pub use consumers::Consumers;
use events::Event;
use inbox::{EventStatus, Inbox};
use kafka_admin::{KafkaSettings, TopicSettings, Topics};
use outbox::Outbox;
use rdkafka::ClientConfig;
use sqlx::PgPool;

use crate::{Json, Result, Service};

/// Old entries do no harm, so there is no hurry.
const PRUNE_JOURNAL_EVERY: Duration = Duration::from_secs(3600);

#[derive(Args)]
pub(crate) struct MessagingSettings {
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[arg(env = "PYMUSIC_RELAY", default_value = "poll")]
    relay: Relay,
}

#[derive(Clone, Copy, ValueEnum)]
enum Relay {
    Poll,
    Cdc,
}

pub(crate) struct Messaging {
    topics: Topics,
    relay: Relay,
    has_inbox_tables: bool,
}

impl Messaging {
    pub(crate) fn new(settings: MessagingSettings, retention: Option<Duration>) -> anyhow::Result<Self> {
        let topics = Topics { kafka: settings.kafka.client_config()?, settings: settings.topics, retention };
        Ok(Self { topics, relay: settings.relay, has_inbox_tables: false })
    }
}

impl Service {
    /// How to reach Kafka.
    pub fn kafka(&mut self) -> anyhow::Result<ClientConfig> {
        Ok(self.messaging()?.topics.kafka.clone())
    }

    /// Creates the outbox's tables, starts its journal for the audit, and runs the relay that `PYMUSIC_RELAY` picks.
    pub async fn relay(&mut self, db: &PgPool, outbox: &Outbox) -> anyhow::Result<()> {
        outbox::migrate(db).await?;
        outbox.keep_journal();
        // The inboxes keep their ids for longer, so the audit never looks for one that is gone.
        if let Some(age) = self.retention() {
            let prune = move |db| async move { outbox::prune_journal(&db, age).await };
            self.every("prune-journal", PRUNE_JOURNAL_EVERY, db.clone(), prune);
        }
        self.messaging()?.topics.create(outbox.topics());
        let relay = outbox.relay(db, &self.kafka()?);
        let relay = match self.messaging()?.relay {
            Relay::Poll => relay,
            Relay::Cdc => relay
                .with_cdc(&self.database_settings()?.database_url)
                .await
                .context("PYMUSIC_RELAY=cdc cannot work with this database; PYMUSIC_RELAY=poll can")?,
        };

        let switches = self.switches.clone();
        self.task(async move |stop| {
            switches.pausable(|faults| faults.pause_relay, stop, |stop| relay.run(stop)).await
        });
        let event_types = outbox.event_types().into_iter().map(String::from);
        self.report.flows.send_modify(|flows| flows.publishes.extend(event_types));
        self.gauges(db.clone(), async |db| {
            let backlog = outbox::backlog(&db).await?;
            let mut gauges = vec![
                ("outbox_depth", backlog.depth as f64),
                ("outbox_oldest_seconds", backlog.oldest_seconds),
            ];
            gauges.extend(backlog.slot_lag_bytes.map(|bytes| ("outbox_slot_lag_bytes", bytes as f64)));
            Ok(gauges)
        });
        Ok(())
    }

    /// Declares an event that goes straight to Kafka, with no outbox.
    pub fn publishes_directly<E: Event>(&mut self) -> anyhow::Result<()> {
        self.report.flows.send_modify(|flows| flows.publishes.push(E::TYPE.to_owned()));
        self.messaging()?.topics.create(vec![E::TOPIC]);
        Ok(())
    }

    /// Creates the inbox's tables, and runs it.
    pub async fn consume<A>(&mut self, db: &PgPool, inbox: Inbox<A>) -> anyhow::Result<()>
    where
        A: Clone + Send + Sync + 'static,
    {
        let consumers = self.consumers(db).await?;
        self.task(|stop| consumers.run(inbox, stop));
        Ok(())
    }

    /// Like [`Service::consume`], for inboxes that are started and retired while the service runs.
    pub async fn consumers(&mut self, db: &PgPool) -> anyhow::Result<Consumers> {
        if !mem::replace(&mut self.messaging()?.has_inbox_tables, true) {
            self.open_inbox_tables(db).await?;
        }
        Ok(Consumers {
            flows: self.report.flows.clone(),
            switches: self.switches.clone(),
            topics: self.messaging()?.topics.clone(),
            service_stop: self.stopping(),
        })
    }

    /// A service's inboxes share their tables, so this is done once.
    async fn open_inbox_tables(&mut self, db: &PgPool) -> anyhow::Result<()> {
        inbox::migrate(db).await?;
        self.operator(dead_letters::routes().route("/inbox/outcomes", post(outcomes)).with_state(db.clone()));
        self.gauges(db.clone(), async |db| {
            let backlog = inbox::backlog(&db).await?;
            Ok(vec![("inbox_parked", backlog.parked as f64), ("inbox_dead_letters", backlog.dead as f64)])
        });
        Ok(())
    }

    fn messaging(&mut self) -> anyhow::Result<&mut Messaging> {
        self.messaging.as_mut().context("this service was not given Kafka")
    }
}

/// What this service's consumers have done with the given events.
async fn outcomes(
    State(db): State<PgPool>,
    Json(event_ids): Json<Vec<String>>,
) -> Result<Json<Vec<EventStatus>>> {
    Ok(Json(inbox::outcomes(&db, &event_ids).await?))
}
