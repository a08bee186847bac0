//! Shows, episodes, feeds and paid subscriptions.

mod episodes;
mod latest;
mod shows;

use contracts::events::EpisodePublished;
use outbox::Outbox;
use runtime::{PublicUrl, Service};
use sqlx::PgPool;

#[derive(Clone)]
struct App {
    db: PgPool,
    outbox: Outbox,
    public_url: PublicUrl,
}

pub async fn run() -> anyhow::Result<()> {
    let mut service = Service::from_env("podcasts")?;
    let app = App {
        db: service.database(sqlx::migrate!("../../migrations/podcasts")).await?,
        outbox: Outbox::new("/podcasts").publishes::<EpisodePublished>(),
        public_url: PublicUrl::from_env()?,
    };

    service.relay(&app.db, &app.outbox).await?;
    service.commands(latest::routes().with_state(app.clone()));

    let routes = shows::routes().merge(episodes::routes());
    service.run(routes.with_state(app)).await
}
