//! Joins a service to Kafka: its outbox's relay and its inboxes.

use std::mem;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::extract::State;
use axum::routing::post;
use events::Event;
use inbox::{Inbox, Outcome};
use outbox::Outbox;
use rdkafka::ClientConfig;
use sqlx::PgPool;

use crate::{Consumers, Json, Result, Service, dead_letters, kafka, retention, settings};

/// Old entries do no harm, so there is no hurry.
const PRUNE_JOURNAL_EVERY: Duration = Duration::from_secs(3600);

impl Service {
    /// How to reach Kafka. Py.Music's topics are created once it answers.
    pub fn kafka(&mut self) -> anyhow::Result<ClientConfig> {
        if let Some(kafka) = &self.kafka {
            return Ok(kafka.clone());
        }
        let kafka = kafka::from_env()?;
        tokio::spawn(kafka::create_topics(&kafka)?);
        Ok(self.kafka.insert(kafka).clone())
    }

    /// Creates the outbox's tables, starts its journal for the audit, and runs the relay that `PYMUSIC_RELAY` picks.
    pub async fn relay(&mut self, db: &PgPool, outbox: &Outbox) -> anyhow::Result<()> {
        outbox::migrate(db).await?;
        outbox.keep_journal();
        // The inboxes keep their ids for longer, so the audit never looks for one that is gone.
        if let Some(age) = retention::from_env()? {
            let prune = move |db| async move { outbox::prune_journal(&db, age).await };
            self.every(PRUNE_JOURNAL_EVERY, db.clone(), prune);
        }
        let relay = outbox.relay(db, &self.kafka()?);
        let relay = match settings::optional::<String>("PYMUSIC_RELAY")?.as_deref() {
            None | Some("poll") => relay,
            Some("cdc") => relay
                .with_cdc(&settings::required::<String>("DATABASE_URL")?)
                .await
                .context("PYMUSIC_RELAY=cdc cannot work with this database; PYMUSIC_RELAY=poll can")?,
            Some(other) => bail!("PYMUSIC_RELAY must be poll or cdc, not {other}"),
        };

        let switches = self.switches.clone();
        self.task(async move |stop| {
            switches.pausable(|faults| faults.pause_relay, stop, |stop| relay.run(stop)).await
        });
        let event_types = outbox.event_types().into_iter().map(String::from);
        self.report.flows.send_modify(|flows| flows.publishes.extend(event_types));
        self.figures(db.clone(), async |db| {
            let backlog = outbox::backlog(&db).await?;
            let mut figures = vec![
                ("outbox_depth", backlog.depth as f64),
                ("outbox_oldest_seconds", backlog.oldest_seconds),
            ];
            figures.extend(backlog.slot_lag_bytes.map(|bytes| ("outbox_slot_lag_bytes", bytes as f64)));
            Ok(figures)
        });
        Ok(())
    }

    /// Declares an event that goes straight to Kafka, with no outbox.
    pub fn publishes_directly<E: Event>(&mut self) {
        self.report.flows.send_modify(|flows| flows.publishes.push(E::TYPE.to_owned()));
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
        if !mem::replace(&mut self.has_inbox_tables, true) {
            self.open_inbox_tables(db).await?;
        }
        Ok(Consumers {
            flows: self.report.flows.clone(),
            switches: self.switches.clone(),
            kafka: self.kafka()?,
            retention: retention::from_env()?,
            service_stop: self.stopping(),
        })
    }

    /// A service's inboxes share their tables, so this is done once.
    async fn open_inbox_tables(&mut self, db: &PgPool) -> anyhow::Result<()> {
        inbox::migrate(db).await?;
        self.operator(dead_letters::routes().route("/inbox/outcomes", post(outcomes)).with_state(db.clone()));
        self.figures(db.clone(), async |db| {
            let backlog = inbox::backlog(&db).await?;
            Ok(vec![("inbox_parked", backlog.parked as f64), ("inbox_dead_letters", backlog.dead as f64)])
        });
        Ok(())
    }
}

/// What this service's consumers have done with the given events.
async fn outcomes(
    State(db): State<PgPool>,
    Json(event_ids): Json<Vec<String>>,
) -> Result<Json<Vec<Outcome>>> {
    Ok(Json(inbox::outcomes(&db, &event_ids).await?))
}
