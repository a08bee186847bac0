//! Payments' two handlers in the choreographed saga. Podcasts' `subscriptions/saga.rs` describes the whole flow.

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
    lock_out_other_batches(tx).await?;
    let outcome = charges::take(tx, outbox, subscription_id, &charge).await?;
    outcome.map(drop).context("the subscription's id already names a different charge")
}

pub async fn refund_when_failed(
    tx: &mut Tx,
    outbox: &Outbox,
    event: Envelope<SubscriptionFailed>,
) -> Result<()> {
    lock_out_other_batches(tx).await?;
    Ok(charges::refund(tx, outbox, event.data.subscription_id).await?)
}

/// Lets one batch of events run at a time. A batch locks each wallet that it charges until it commits, and one
/// wallet's events can be on several partitions. A batch with Ada then Bob would deadlock with one with Bob then Ada.
async fn lock_out_other_batches(tx: &mut Tx) -> sqlx::Result<()> {
    sqlx::query("select pg_advisory_xact_lock('charges'::regclass::oid::bigint)")
        .execute(&mut **tx)
        .await
        .map(drop)
}
