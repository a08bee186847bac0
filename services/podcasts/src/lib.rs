//! Shows, episodes, feeds and paid subscriptions.

mod audio;
mod episodes;
mod feed;
mod import;
mod latest;
mod links;
mod listings;
mod shows;
mod slice;
mod subscriptions;

use contracts::events::{
    EpisodePublished, SubscriptionActivated, SubscriptionExpired, SubscriptionFailed, SubscriptionRequested,
};
use media::Media;
use outbox::Outbox;
use runtime::{PublicUrl, Service};
use sqlx::PgPool;

use crate::links::Links;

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
    let mut service = Service::from_env("podcasts")?;
    let db = service.database(sqlx::migrate!("../../migrations/podcasts")).await?;
    let app = App {
        slice: service.slice(&db, &slice::PODCASTS, "monolith").await?,
        media: Media::start(&mut service, &db).await?,
        db,
        outbox: Outbox::new("/podcasts")
            .publishes::<EpisodePublished>()
            .publishes::<SubscriptionRequested>()
            .publishes::<SubscriptionActivated>()
            .publishes::<SubscriptionFailed>()
            .publishes::<SubscriptionExpired>(),
        public_url: PublicUrl::from_env()?,
        links: Links::from_env()?,
    };

    service.idempotency_keys(&app.db).await?;
    service.relay(&app.db, &app.outbox).await?;
    subscriptions::saga::start(&mut service, &app).await?;
    service.every(audio::RELEASE_EVERY, app.clone(), audio::release_deleted);
    service.commands(latest::routes().with_state(app.clone()));

    let routes = shows::routes().merge(episodes::routes()).merge(subscriptions::routes());
    let files = audio::routes().merge(listings::routes()).merge(feed::routes()).merge(import::routes());
    service.run(routes.merge(files).with_state(app)).await
}
