//! Wallets, top-ups, charges, refunds and royalties.
//!
//! The modules that move money are public for the tests of the books. No other service links this crate.

mod audit;
pub mod charges;
pub mod provider;
pub mod royalties;
pub mod settlement;
mod statements;
pub mod subscriptions;
pub mod top_ups;
pub mod wallet;

use contracts::events::{PaymentDeclined, PaymentRefunded, PaymentTaken, TopUpSucceeded};
use contracts::{Currency, CurrencySettings};
use inbox::Inbox;
use outbox::Outbox;
use runtime::Service;
use settings::{HttpUrl, Token};
use sqlx::PgPool;

use crate::provider::Provider;

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    service: runtime::Settings,
    #[command(flatten)]
    books: CurrencySettings,
    #[arg(env = "PYMUSIC_CARD_URL")]
    card_url: HttpUrl,
    #[arg(env = "PYMUSIC_CARD_KEY")]
    card_key: Token,
}

#[derive(Clone)]
struct App {
    db: PgPool,
    outbox: Outbox,
    provider: Provider,
    currency: Currency,
}

pub async fn run() -> anyhow::Result<()> {
    let settings: Settings = settings::from_env()?;
    let mut service = Service::new("payments", settings.service)?;
    let provider = Provider::new(&mut service, settings.card_url, settings.card_key)?;
    let db = service.database(sqlx::migrate!("../../migrations/payments")).await?;
    service.idempotency_keys(&db).await?;
    let currency = settings.books.currency;
    top_ups::check_currency(&db, &currency).await?;
    let app = App { currency, db: db.clone(), outbox: outbox(), provider };

    // Two consumers, so that a flood of plays delays no subscription.
    let kafka = service.kafka()?;
    let subscriptions = Inbox::new("payments", &db, &kafka, app.outbox.clone())
        .on(subscriptions::charge_when_requested)
        .on(subscriptions::refund_when_failed);
    let plays = Inbox::new("royalties", &db, &kafka, ()).on_batch(royalties::pay_for_plays).independent();
    service.consume(&db, subscriptions).await?;
    service.consume(&db, plays).await?;
    service.relay(&db, &app.outbox).await?;

    service.every("settle-top-ups", settlement::PAUSE, app.clone(), settlement::retry_unknown);
    service.every("snapshot-royalties", royalties::SNAPSHOT_PAUSE, db.clone(), royalties::take_snapshots);
    service.gauges(db, settlement::gauges);
    service.commands(charges::routes().with_state(app.clone()));
    service.operator(facts::routes(&app.db, audit::QUERIES));
    service.run(top_ups::routes().merge(statements::routes()).with_state(app)).await
}

/// The integration events: all that other services hear of a wallet. Its stored events stay private.
pub fn outbox() -> Outbox {
    Outbox::new("/payments")
        .publishes::<PaymentTaken>()
        .publishes::<PaymentDeclined>()
        .publishes::<PaymentRefunded>()
        .publishes::<TopUpSucceeded>()
}
