//! Payments' two moves in the choreographed saga. Podcasts' `subscriptions.rs` tells the whole story.

use anyhow::{Context, Result};
use contracts::commands::Charge;
use contracts::events::{Purpose, SubscriptionFailed, SubscriptionRequested};
use events::Envelope;
use runtime::Tx;

use crate::{App, charges};

pub async fn charge_when_requested(
    tx: &mut Tx,
    app: &App,
    event: Envelope<SubscriptionRequested>,
) -> Result<()> {
    let SubscriptionRequested { subscription_id, listener_id, payee_id, price, .. } = event.data;
    let charge = Charge { purpose: Purpose::Subscription, payer_id: listener_id, payee_id, amount: price };
    let outcome = charges::take(tx, &app.outbox, subscription_id, &charge).await?;
    outcome.map(drop).context("the subscription's id already names a different charge")
}

pub async fn refund_when_failed(tx: &mut Tx, app: &App, event: Envelope<SubscriptionFailed>) -> Result<()> {
    Ok(charges::refund(tx, &app.outbox, event.data.subscription_id).await?)
}
