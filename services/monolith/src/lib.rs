//! The modular monolith: accounts, catalogue, playlists, library, plays and the home page.
//!
//! Each module owns a schema. Modules call each other's functions, and never read each other's tables.

mod accounts;
mod audit;
mod catalogue;
mod history;
mod home;
mod legacy;
mod library;
mod playlists;
mod plays;

use std::time::Duration;

use contracts::events::{ArtistRenamed, EpisodePublished, TrackPlayed, UserRegistered};
use inbox::Inbox;
use outbox::Outbox;
use rpc::Client;
use runtime::Service;
use settings::{PublicUrl, Urls};
use sqlx::PgPool;

const SOURCE: &str = "/monolith";
/// No client waits for this call. If it times out, the inbox makes another attempt.
const MUSICIAN_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    service: runtime::Settings,
    #[arg(env = "PYMUSIC_PUBLIC_URL")]
    public_url: PublicUrl,
    #[arg(env = "PYMUSIC_SIGNING_KEY")]
    keys: accounts::Keys,
    #[arg(env = "PYMUSIC_ADMIN_PASSWORD", value_parser = accounts::checked_password)]
    admin_password: String,
    #[arg(env = "PYMUSIC_PODCASTS_INTERNAL_URL")]
    podcasts: Urls,
    #[arg(env = "PYMUSIC_MUSICIAN_INTERNAL_URL")]
    musician: Urls,
}

#[derive(Clone)]
struct App {
    db: PgPool,
    outbox: Outbox,
    keys: accounts::Keys,
    passwords: accounts::Passwords,
    plays: plays::Publisher,
    podcasts: Client,
    musician: Client,
}

pub async fn run() -> anyhow::Result<()> {
    let settings: Settings = settings::from_env()?;
    let mut service = Service::new("monolith", settings.service)?;
    let kafka = service.kafka()?;
    let app = App {
        outbox: Outbox::new(SOURCE)
            .publishes::<UserRegistered>()
            .publishes::<EpisodePublished>()
            .publishes::<ArtistRenamed>(),
        keys: settings.keys,
        passwords: accounts::Passwords::new()?,
        plays: plays::Publisher::new(&kafka)?,
        podcasts: service.client("podcasts", &settings.podcasts, home::PODCASTS_TIMEOUT)?,
        musician: service.client("musician", &settings.musician, MUSICIAN_TIMEOUT)?,
        db: service.database(sqlx::migrate!("../../migrations/monolith")).await?,
    };

    service.idempotency_keys(&app.db).await?;
    service.relay(&app.db, &app.outbox).await?;
    service.publishes_directly::<TrackPlayed>()?;
    let catalogue = Inbox::new("catalogue", &app.db, &kafka, app.clone())
        .on_fetched(catalogue::fetch_published, catalogue::release_fetched)
        .on_fetched(catalogue::fetch_changed, catalogue::release_fetched)
        .on(catalogue::artist_renamed);
    let history =
        Inbox::new("history", &app.db, &kafka, app.clone()).on_batch(history::tracks_played).independent();
    service.consume(&app.db, catalogue).await?;
    service.consume(&app.db, history).await?;
    service.every(
        "repair-catalogue",
        catalogue::repair::PERIOD,
        app.clone(),
        catalogue::repair::refetch_stale_releases,
    );
    service.gauges(app.db.clone(), catalogue::repair::gauges);

    accounts::set_up_admin(&app, settings.admin_password).await?;
    service.every("sweep-sessions", accounts::SWEEP_PERIOD, app.clone(), accounts::forget_expired_sessions);
    service.commands(library::commands().with_state(app.clone()));
    service.operator(facts::routes(&app.db, audit::QUERIES));

    let legacy =
        legacy::routes(&mut service, &app, &settings.podcasts, &settings.musician, settings.public_url);

    let routes = accounts::routes()
        .merge(catalogue::routes())
        .merge(playlists::routes())
        .merge(library::routes())
        .merge(plays::routes())
        .merge(history::routes())
        .merge(home::routes())
        .merge(legacy.await?);
    service.run(routes.with_state(app)).await
}
