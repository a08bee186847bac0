//! Shows, episodes, feeds and paid subscriptions.

mod audio;
mod audit;
mod episodes;
mod feed;
mod import;
mod links;
mod listings;
mod shows;
mod slice;
mod subscriptions;

use contracts::events::{
    EpisodePublished, SubscriptionActivated, SubscriptionExpired, SubscriptionFailed, SubscriptionRequested,
};
use media::{Media, Store, StoreSettings};
use outbox::Outbox;
use runtime::Service;
use settings::{PublicUrl, Urls};
use sqlx::PgPool;

use crate::links::Links;

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    service: runtime::Settings,
    #[command(flatten)]
    store: StoreSettings,
    #[arg(env = "PYMUSIC_PUBLIC_URL")]
    public_url: PublicUrl,
    #[arg(env = "PYMUSIC_MONOLITH_INTERNAL_URL")]
    monolith: Urls,
}

#[derive(Clone)]
struct App {
    db: PgPool,
    media: Media,
    slice: handover::Slice,
    outbox: Outbox,
    public_url: PublicUrl,
    links: Links,
}

pub async fn run() -> anyhow::Result<()> {
    let settings: Settings = settings::from_env()?;
    let store = Store::open(settings.store)?;
    let mut service = Service::new("podcasts", settings.service)?;
    let monolith = slices::peer(&service, "monolith", &settings.monolith)?;
    let db = service.database(sqlx::migrate!("../../migrations/podcasts")).await?;
    let app = App {
        slice: slices::serve(&mut service, &db, &slice::PODCASTS, monolith).await?,
        media: Media::start(&mut service, &db, store).await?,
        db,
        outbox: Outbox::new("/podcasts")
            .publishes::<EpisodePublished>()
            .publishes::<SubscriptionRequested>()
            .publishes::<SubscriptionActivated>()
            .publishes::<SubscriptionFailed>()
            .publishes::<SubscriptionExpired>(),
        public_url: settings.public_url,
        links: Links::new(service.internal_token()),
    };

    service.idempotency_keys(&app.db).await?;
    service.relay(&app.db, &app.outbox).await?;
    subscriptions::saga::start(&mut service, &app).await?;
    service.every("release-audio", audio::RELEASE_EVERY, app.clone(), audio::release_deleted);
    service.commands(episodes::commands().with_state(app.clone()));
    service.operator(facts::routes(&app.db, audit::QUERIES));

    let routes = shows::routes().merge(episodes::routes()).merge(subscriptions::routes());
    let files = audio::routes().merge(listings::routes()).merge(feed::routes()).merge(import::routes());
    service.run(routes.merge(files).with_state(app)).await
}
