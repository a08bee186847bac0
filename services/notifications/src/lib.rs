//! Tells users what has happened: in a list, on a live stream and by e-mail.

mod audit;
mod fan_out;
mod follows;
mod mail;
mod news;
mod notifications;
mod preferences;
mod receipts;
mod stream;
mod users;

use std::sync::Arc;
use std::time::Duration;

use contracts::{Currency, CurrencySettings};
use inbox::Inbox;
use rpc::Client;
use runtime::Service;
use settings::Urls;
use sqlx::PgPool;
use worker::{WakeUp, Worker};

use crate::mail::{MailSettings, Mailer};
use crate::stream::Streams;

/// No client waits for this call. If it times out, the inbox makes another attempt.
const MUSICIAN_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    service: runtime::Settings,
    #[command(flatten)]
    mail: MailSettings,
    #[command(flatten)]
    amounts: CurrencySettings,
    #[arg(env = "PYMUSIC_MUSICIAN_INTERNAL_URL")]
    musician: Urls,
}

#[derive(Clone)]
struct App {
    db: PgPool,
    musician: Client,
    currency: Currency,
    streams: Arc<Streams>,
    new_fan_out: WakeUp,
    new_mail: WakeUp,
}

pub async fn run() -> anyhow::Result<()> {
    let settings: Settings = settings::from_env()?;
    let mailer = Mailer::new(settings.mail)?;
    let mut service = Service::new("notifications", settings.service)?;
    let app = App {
        musician: service.client("musician", &settings.musician, MUSICIAN_TIMEOUT)?,
        currency: settings.amounts.currency,
        streams: Arc::new(Streams::new(service.stopping())),
        new_fan_out: WakeUp::default(),
        new_mail: WakeUp::default(),
        db: service.database(sqlx::migrate!("../../migrations/notifications")).await?,
    };

    // No notification depends on another, so one that fails holds back none.
    let inbox = Inbox::new("notifications", &app.db, &service.kafka()?, app.clone())
        .independent()
        .on(users::user_registered)
        .on(news::episode_published)
        .on_fetched(news::fetch_release, news::release_published)
        .on(receipts::order_completed)
        .on(receipts::order_rejected)
        .on(receipts::subscription_activated)
        .on(receipts::subscription_failed)
        .on(receipts::subscription_expired)
        .on(receipts::payment_taken)
        .on(receipts::payment_declined)
        .on(receipts::payment_refunded)
        .on(receipts::top_up_succeeded);
    service.consume(&app.db, inbox).await?;

    service.task(|stop| fan_out::run(app.clone(), stop));
    service.task(|stop| mail::run(app.clone(), mailer, stop));
    service.every("deliver-to-streams", stream::POLL, app.clone(), stream::deliver);
    service.gauges(app.db.clone(), fan_out::gauges);
    service.gauges(app.db.clone(), mail::operator::gauges);
    service.operator(mail::operator::routes().with_state(app.clone()));
    service.operator(facts::routes(&app.db, audit::QUERIES));

    let routes =
        follows::routes().merge(notifications::routes()).merge(stream::routes()).merge(preferences::routes());
    service.run(routes.with_state(app)).await
}

/// A worker for a table that is used as a queue. It starts at once on new work, and finds a retry that is due, or the
/// work of a replica that died, within a second.
fn queue_worker(name: &str, new_work: &WakeUp) -> Worker {
    // The shortest pause is about the time from a wake-up to its transaction's commit.
    let (shortest, longest) = (Duration::from_millis(10), Duration::from_secs(1));
    Worker::new(name, Duration::from_secs(60)).backing_off(shortest, longest).woken_by(new_work)
}
