//! Artists, releases, orders and statistics.

mod artists;
mod audio;
mod audit;
mod orders;
mod releases;
mod slice;
mod stats;

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use contracts::events::{ArtistRenamed, OrderCompleted, OrderRejected, ReleaseChanged, ReleasePublished};
use media::{Media, Store, StoreSettings};
use outbox::Outbox;
use rdkafka::ClientConfig;
use rpc::Client;
use runtime::Service;
use saga::{Orchestrator, Saga};
use settings::Urls;
use sqlx::PgPool;

use crate::orders::purchase::{self, Purchase};

/// Under the saga's limit for one attempt, so that a participant which hangs counts against its breaker.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    service: runtime::Settings,
    #[command(flatten)]
    store: StoreSettings,
    #[arg(env = "PYMUSIC_MONOLITH_INTERNAL_URL")]
    monolith: Urls,
    #[arg(env = "PYMUSIC_PAYMENTS_INTERNAL_URL")]
    payments: Urls,
    #[arg(env = "PYMUSIC_STEP_DEADLINE_SECONDS", default_value = "30")]
    step_deadline_seconds: NonZeroU16,
}

#[derive(Clone)]
struct App {
    db: PgPool,
    media: Media,
    slice: handover::Slice,
    kafka: Arc<ClientConfig>,
    outbox: Outbox,
    purchases: Arc<Saga<App, Purchase>>,
    payments: Client,
    library: Client,
}

pub async fn run() -> anyhow::Result<()> {
    let settings: Settings = settings::from_env()?;
    let store = Store::open(settings.store)?;
    let mut service = Service::new("musician", settings.service)?;
    let monolith = slices::peer(&service, "monolith", &settings.monolith)?;
    let outbox = Outbox::new("/musician")
        .publishes::<ReleasePublished>()
        .publishes::<ReleaseChanged>()
        .publishes::<ArtistRenamed>();
    let db = service.database(sqlx::migrate!("../../migrations/musician")).await?;
    let app = App {
        slice: slices::serve(&mut service, &db, &slice::MUSICIAN, monolith).await?,
        media: Media::start(&mut service, &db, store).await?,
        db,
        kafka: service.kafka()?.into(),
        outbox: outbox.publishes::<OrderCompleted>().publishes::<OrderRejected>(),
        purchases: purchase::saga().into(),
        payments: service.client("payments", &settings.payments, COMMAND_TIMEOUT)?,
        library: service.client("monolith", &settings.monolith, COMMAND_TIMEOUT)?,
    };
    service.idempotency_keys(&app.db).await?;
    saga::migrate(&app.db).await?;
    service.relay(&app.db, &app.outbox).await?;

    let step_deadline = Duration::from_secs(settings.step_deadline_seconds.get().into());
    let limits = saga::Settings { step_deadline, ..saga::Settings::default() };
    let orchestrator = Orchestrator::new(app.purchases.clone(), &app.db, app.clone(), limits);
    service.task(async move |stop| orchestrator.run(stop).await);
    service.gauges(app.clone(), orders::operator::gauges);

    let consumers = service.consumers(&app.db).await?;
    service.task(|stop| stats::consumers::run(app.clone(), consumers, stop));
    service.task(|stop| stats::rebuild::run(app.clone(), stop));

    service.commands(releases::commands().with_state(app.clone()));
    service.operator(orders::operator::routes().merge(stats::rebuild::routes()).with_state(app.clone()));
    service.operator(facts::routes(&app.db, audit::QUERIES));
    let routes = artists::routes().merge(releases::routes()).merge(orders::routes()).merge(stats::routes());
    service.run(routes.merge(audio::routes()).with_state(app)).await
}
