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
//! Each update requires the status that it starts from. So a `payment.taken` that arrives after the subscription
//! has failed does not activate it. The changes to `failed` and `expired` are in `sweep.rs`.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use contracts::events::{
    PaymentDeclined, PaymentRefunded, PaymentTaken, Purpose, SubscriptionActivated, SubscriptionRequested,
};
use events::Envelope;
use inbox::Inbox;
use runtime::{Service, Tx};
use uuid::Uuid;

use super::{Subscription, sweep};
use crate::App;
use crate::shows::Show;

/// What the price buys.
const TERM: Duration = Duration::from_hours(30 * 24);
/// How long a request waits for its payment. It covers a short outage. A later charge would surprise the listener.
pub(super) const REQUEST_LIFE: Duration = Duration::from_mins(15);

/// Starts the saga's background work: the consumer of payments' events, and the sweep.
pub async fn start(service: &mut Service, app: &App) -> Result<()> {
    let inbox = Inbox::new("podcasts", &app.db, &service.kafka()?, app.clone())
        .on(activate_when_paid)
        .on(close_when_declined)
        .on(close_when_refunded);
    service.consume(&app.db, inbox).await?;
    service.every("sweep-subscriptions", sweep::PAUSE, app.clone(), sweep::run);
    service.gauges(app.clone(), sweep::gauges);
    Ok(())
}

/// Begins the saga for one listener. Returns `None` if they have a pending or active subscription to the show.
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
        return Ok(());
    }
    refund_if_declined(tx, app, reference).await
}

/// Handles `payment.taken` after `payment.declined`. That happens only if payments' database was restored, forgot
/// that it had declined the charge, and took it. Failing the subscription gets the money refunded.
async fn refund_if_declined(tx: &mut Tx, app: &App, id: Uuid) -> Result<()> {
    let fail = sqlx::query_as(
        "update subscriptions set status = 'failed' where id = $1 and status = 'declined' returning *",
    );
    if let Some(subscription) = fail.bind(id).fetch_optional(&mut **tx).await? {
        app.outbox.publish(tx, &sweep::failed(subscription)).await?;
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
