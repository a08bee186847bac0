//! Joins a service to Kafka: its outbox's relay and its inboxes.

use anyhow::{Context, bail};
use axum::Router;
use axum::extract::State;
use axum::routing::post;
use events::Event;
use inbox::{Inbox, Outcome};
use outbox::Outbox;
use rdkafka::ClientConfig;
use sqlx::PgPool;

use crate::{CallError, Json, Result, Service, kafka, settings};

/// Ids outlive their events, so that an event which is still on a topic is never handled twice.
const IDS_OUTLIVE_EVENTS: u32 = 2;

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

    /// Creates the outbox's table, and runs the relay that `PYMUSIC_RELAY` picks.
    pub async fn relay(&mut self, db: &PgPool, outbox: &Outbox) -> anyhow::Result<()> {
        outbox::migrate(db).await?;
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
        self.report.flows.publishes.extend(outbox.event_types().into_iter().map(String::from));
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
        self.report.flows.publishes.push(E::TYPE.to_owned());
    }

    /// Creates the inbox's tables, and runs it.
    pub async fn consume<A>(&mut self, db: &PgPool, inbox: Inbox<A>) -> anyhow::Result<()>
    where
        A: Clone + Send + Sync + 'static,
    {
        let mut inbox = inbox.outage_when(|error| error.downcast_ref().is_some_and(CallError::is_outage));
        if let Some(retention) = kafka::retention()? {
            inbox = inbox.keep_ids_for(retention * IDS_OUTLIVE_EVENTS);
        }
        if self.report.flows.consumers.is_empty() {
            self.open_inbox_tables(db).await?;
        }
        let event_types = inbox.subscriptions().into_iter().map(|handled| handled.event_type.to_owned());
        self.report.flows.consumers.insert(inbox.name().to_owned(), event_types.collect());

        let switches = self.switches.clone();
        self.task(async move |stop| {
            switches.pausable(|faults| faults.pause_consumers, stop, |stop| inbox.run(stop)).await;
        });
        Ok(())
    }

    /// A service's inboxes share their tables, so this is done once.
    async fn open_inbox_tables(&mut self, db: &PgPool) -> anyhow::Result<()> {
        inbox::migrate(db).await?;
        self.operator(Router::new().route("/inbox/outcomes", post(outcomes)).with_state(db.clone()));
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
