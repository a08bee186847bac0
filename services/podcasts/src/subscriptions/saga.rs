//! The choreographed saga. Nobody directs it: podcasts and payments each answer the other's events.
//!
//! ```text
//! podcasts                                                 payments
//! pending   ── subscription.requested ──────────────────▶  charges the wallet
//! declined  ◀─ payment.declined ─────────────────────────  or
//! active    ◀─ payment.taken ────────────────────────────
//! failed    ── subscription.failed ─────────────────────▶  refunds, if it charged
//! refunded  ◀─ payment.refunded ─────────────────────────
//! expired   ── subscription.expired
//! ```
//!
//! Each move names the status that it starts from, so an event that comes too late changes nothing.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use contracts::events::{
    PaymentDeclined, PaymentRefunded, PaymentTaken, Purpose, SubscriptionActivated, SubscriptionExpired,
    SubscriptionFailed, SubscriptionRequested,
};
use events::{Envelope, Event};
use inbox::Inbox;
use runtime::{Service, Tx};
use sqlx::Postgres;
use sqlx::postgres::PgArguments;
use sqlx::query::QueryAs;
use uuid::Uuid;

use super::Subscription;
use crate::App;
use crate::shows::Show;

/// What the price buys.
const TERM: Duration = Duration::from_hours(30 * 24);
/// How long a request waits for its payment. It outlasts a short outage; past it, the listener has moved on.
const REQUEST_LIFE: Duration = Duration::from_mins(15);
/// How soon a deleted show's subscribers are refunded.
const SWEEP_PAUSE: Duration = Duration::from_secs(2);
/// Subscriptions in one transaction of a sweep, so that a large show holds no locks for long.
const SWEEP_BATCH: u16 = 500;

/// Sets every move but the first going.
pub async fn start(service: &mut Service, app: &App) -> Result<()> {
    let inbox = Inbox::new("podcasts", &app.db, &service.kafka()?, app.clone())
        .on(activate_when_paid)
        .on(close_when_declined)
        .on(close_when_refunded);
    service.consume(&app.db, inbox).await?;
    service.every(SWEEP_PAUSE, app.clone(), sweep);
    service.figures(app.clone(), count_unfinished);
    Ok(())
}

/// The first move. Gives `None` if the listener has a pending or active subscription to the show.
pub(super) async fn request(
    tx: &mut Tx,
    app: &App,
    listener_id: Uuid,
    show: Show,
) -> runtime::Result<Option<Subscription>> {
    let subscription_id = Uuid::now_v7();
    let Show { id: show_id, title: show_title, author_id: payee_id, price, .. } = show;
    let subscription = sqlx::query_as(
        "insert into subscriptions (id, listener_id, show_id, show_title, price) values ($1, $2, $3, $4, $5)
         on conflict do nothing returning *",
    )
    .bind(subscription_id)
    .bind(listener_id)
    .bind(show_id)
    .bind(&show_title)
    .bind(price)
    .fetch_optional(&mut **tx)
    .await?;
    if subscription.is_some() {
        let event =
            SubscriptionRequested { subscription_id, listener_id, show_id, show_title, payee_id, price };
        app.outbox.publish(tx, &event).await?;
    }
    Ok(subscription)
}

/// A payment that comes too late, or for a deleted show, activates nothing. The sweep has it refunded.
async fn activate_when_paid(tx: &mut Tx, app: &App, event: Envelope<PaymentTaken>) -> Result<()> {
    let PaymentTaken { purpose: Purpose::Subscription, reference, .. } = event.data else { return Ok(()) };
    let activated: Option<(Uuid, Uuid, String, DateTime<Utc>)> = sqlx::query_as(
        "update subscriptions set status = 'active', expires_at = now() + $2
         where id = $1 and status = 'pending' and created_at > now() - $3
           and not exists (select from shows where id = show_id and deleted)
         returning listener_id, show_id, show_title, expires_at",
    )
    .bind(reference)
    .bind(TERM)
    .bind(REQUEST_LIFE)
    .fetch_optional(&mut **tx)
    .await?;
    if let Some((listener_id, show_id, show_title, expires_at)) = activated {
        let event = SubscriptionActivated {
            subscription_id: reference,
            listener_id,
            show_id,
            show_title,
            expires_at,
        };
        app.outbox.publish(tx, &event).await?;
    }
    Ok(())
}

async fn close_when_declined(tx: &mut Tx, _: &App, event: Envelope<PaymentDeclined>) -> Result<()> {
    let PaymentDeclined { purpose: Purpose::Subscription, reference, .. } = event.data else { return Ok(()) };
    let close =
        sqlx::query("update subscriptions set status = 'declined' where id = $1 and status = 'pending'");
    close.bind(reference).execute(&mut **tx).await?;
    Ok(())
}

async fn close_when_refunded(tx: &mut Tx, _: &App, event: Envelope<PaymentRefunded>) -> Result<()> {
    let PaymentRefunded { purpose: Purpose::Subscription, reference, .. } = event.data else { return Ok(()) };
    let close =
        sqlx::query("update subscriptions set status = 'refunded' where id = $1 and status = 'failed'");
    close.bind(reference).execute(&mut **tx).await?;
    Ok(())
}

/// The moves that no event starts. Time passes in silence, and so does a deletion that the strangler copies in.
async fn sweep(app: App) -> Result<()> {
    // First, because a term that has been served is owed no refund.
    expire_served(&app).await?;
    fail_unanswered(&app).await?;
    fail_orphaned(&app).await
}

async fn expire_served(app: &App) -> Result<()> {
    let batch = || {
        sqlx::query_as(
            "update subscriptions set status = 'expired' where id = any (array (
                 select id from subscriptions where status = 'active' and expires_at <= now()
                 limit $1 for update skip locked
             )) returning *",
        )
    };
    end_all(app, batch, |Subscription { id, listener_id, show_id, show_title, .. }| SubscriptionExpired {
        subscription_id: id,
        listener_id,
        show_id,
        show_title,
    })
    .await
}

async fn fail_unanswered(app: &App) -> Result<()> {
    let batch = || {
        sqlx::query_as(
            "update subscriptions set status = 'failed' where id = any (array (
                 select id from subscriptions where status = 'pending' and created_at <= now() - $1
                 limit $2 for update skip locked
             )) returning *",
        )
        .bind(REQUEST_LIFE)
    };
    end_all(app, batch, failed).await
}

async fn fail_orphaned(app: &App) -> Result<()> {
    let batch = || {
        sqlx::query_as(
            "update subscriptions set status = 'failed' where id = any (array (
                 select subscriptions.id from subscriptions join shows on shows.id = show_id
                 where deleted and status in ('pending', 'active')
                 limit $1 for update of subscriptions skip locked
             )) returning *",
        )
    };
    end_all(app, batch, failed).await
}

/// Podcasts need not know whether the wallet was charged. Payments does, and refunds only what it took.
fn failed(Subscription { id, listener_id, show_id, show_title, .. }: Subscription) -> SubscriptionFailed {
    SubscriptionFailed { subscription_id: id, listener_id, show_id, show_title }
}

/// Runs `batch`, whose last parameter is its limit, until nothing is left. Each row commits with its event.
async fn end_all<E: Event>(
    app: &App,
    batch: impl Fn() -> QueryAs<'static, Postgres, Subscription, PgArguments>,
    event: fn(Subscription) -> E,
) -> Result<()> {
    loop {
        let mut tx = app.db.begin().await?;
        let ended = batch().bind(i64::from(SWEEP_BATCH)).fetch_all(&mut *tx).await?;
        let events: Vec<E> = ended.into_iter().map(event).collect();
        app.outbox.publish_all(&mut tx, &events).await?;
        tx.commit().await?;
        if events.len() < SWEEP_BATCH.into() {
            return Ok(());
        }
    }
}

/// Those that wait for payments or for the sweep.
async fn count_unfinished(app: App) -> Result<Vec<(&'static str, f64)>> {
    let count: i64 = sqlx::query_scalar(
        "select (select count(*) from subscriptions where status = 'pending')
              + (select count(*) from subscriptions join shows on shows.id = show_id
                 where deleted and status = 'active')",
    )
    .fetch_one(&app.db)
    .await?;
    Ok(vec![("subscriptions_unfinished", count as f64)])
}
