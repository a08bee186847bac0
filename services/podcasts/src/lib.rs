//! Shows, episodes, feeds and paid subscriptions.

mod episodes;
mod latest;
mod shows;
mod slice;
mod subscriptions;

use contracts::events::{
    EpisodePublished, SubscriptionActivated, SubscriptionExpired, SubscriptionFailed, SubscriptionRequested,
};
use outbox::Outbox;
use runtime::{PublicUrl, Service};
use sqlx::PgPool;

#[derive(Clone)]
struct App {
    db: PgPool,
    slice: handover::Slice,
    outbox: Outbox,
    public_url: PublicUrl,
}

pub async fn run() -> anyhow::Result<()> {
    let mut service = Service::from_env("podcasts")?;
    let db = service.database(sqlx::migrate!("../../migrations/podcasts")).await?;
    let app = App {
        slice: service.slice(&db, &slice::PODCASTS, "monolith").await?,
        db,
        outbox: Outbox::new("/podcasts")
            .publishes::<EpisodePublished>()
            .publishes::<SubscriptionRequested>()
            .publishes::<SubscriptionActivated>()
            .publishes::<SubscriptionFailed>()
            .publishes::<SubscriptionExpired>(),
        public_url: PublicUrl::from_env()?,
    };

    idempotency::migrate(&app.db).await?;
    service.relay(&app.db, &app.outbox).await?;
    subscriptions::saga::start(&mut service, &app).await?;
    service.commands(latest::routes().with_state(app.clone()));

    let routes = shows::routes().merge(episodes::routes()).merge(subscriptions::routes());
    service.run(routes.with_state(app)).await
}
