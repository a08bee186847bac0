//! Payments' two moves in the choreographed saga. Podcasts' `subscriptions/saga.rs` tells the whole story.

use anyhow::{Context, Result};
use contracts::commands::Charge;
use contracts::events::{Purpose, SubscriptionFailed, SubscriptionRequested};
use events::Envelope;
use outbox::Outbox;
use runtime::Tx;

use crate::charges;

pub async fn charge_when_requested(
    tx: &mut Tx,
    outbox: &Outbox,
    event: Envelope<SubscriptionRequested>,
) -> Result<()> {
    let SubscriptionRequested { subscription_id, listener_id, payee_id, price, .. } = event.data;
    let charge = Charge { purpose: Purpose::Subscription, payer_id: listener_id, payee_id, amount: price };
    take_turn(tx).await?;
    let outcome = charges::take(tx, outbox, subscription_id, &charge).await?;
    outcome.map(drop).context("the subscription's id already names a different charge")
}

pub async fn refund_when_failed(
    tx: &mut Tx,
    outbox: &Outbox,
    event: Envelope<SubscriptionFailed>,
) -> Result<()> {
    take_turn(tx).await?;
    Ok(charges::refund(tx, outbox, event.data.subscription_id).await?)
}

/// A transaction holds each wallet in its batch until it ends, and the partitions are by subscription, not by wallet.
/// After an outage, batches side by side would meet the same wallets in different orders, and deadlock for seconds.
async fn take_turn(tx: &mut Tx) -> sqlx::Result<()> {
    sqlx::query("select pg_advisory_xact_lock('charges'::regclass::oid::bigint)")
        .execute(&mut **tx)
        .await
        .map(drop)
}
