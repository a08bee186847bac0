//! Charges and refunds: payments' part in the order saga and the subscription saga.
//!
//! A charge's reference is the id of its order or subscription. The outcome is stored under that reference, and
//! never decided again. So a repeat takes no more money, a late copy of a refused charge stays refused, and a
//! charge that arrives after its own refund does nothing.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::put;
use contracts::Amount;
use contracts::commands::{Charge, ChargeOutcome};
use contracts::events::{PaymentDeclined, PaymentRefunded, PaymentTaken, Purpose};
use outbox::Outbox;
use runtime::{Error, Json, Path, Result, Tx};
use uuid::Uuid;

use crate::App;
use crate::wallet::{self, Event};

/// Moves money from the payer's wallet to the payee's royalties, if the wallet holds enough.
///
/// Returns `None` if the reference already names a different charge.
pub async fn take(
    tx: &mut Tx,
    outbox: &Outbox,
    reference: Uuid,
    charge: &Charge,
) -> Result<Option<ChargeOutcome>, outbox::Error> {
    let Charge { purpose, payer_id: user_id, payee_id: payee, amount } = *charge;
    // This waits for a repeat or a refund of this charge that is running at the same moment.
    let insert = sqlx::query(
        "insert into charges (reference, status, purpose, payer_id, payee_id, amount)
         values ($1, 'taken', $2, $3, $4, $5) on conflict do nothing",
    );
    let insert = insert.bind(reference).bind(purpose).bind(user_id).bind(payee).bind(amount);
    if insert.execute(&mut **tx).await?.rows_affected() == 0 {
        return Ok(earlier_outcome(tx, reference, charge).await?);
    }

    if wallet::record(tx, user_id, Event::Charged { reference, payee, amount }).await? {
        outbox.publish(tx, &PaymentTaken { purpose, reference, user_id, amount }).await?;
        return Ok(Some(ChargeOutcome::Taken));
    }
    let decline = sqlx::query("update charges set status = 'declined' where reference = $1");
    decline.bind(reference).execute(&mut **tx).await?;
    outbox.publish(tx, &PaymentDeclined { purpose, reference, user_id, amount }).await?;
    Ok(Some(ChargeOutcome::InsufficientFunds))
}

/// Refunds a charge that was taken, or blocks one that has not arrived yet. This is never refused.
pub async fn refund(tx: &mut Tx, outbox: &Outbox, reference: Uuid) -> Result<(), outbox::Error> {
    let undone: Option<(Purpose, Uuid, Uuid, i64)> = sqlx::query_as(
        "with undone as (
             insert into charges (reference, status) values ($1, 'cancelled')
             on conflict (reference) do update set status = 'refunded' where charges.status = 'taken'
             returning *
         )
         select purpose, payer_id, payee_id, amount from undone where status = 'refunded'",
    )
    .bind(reference)
    .fetch_optional(&mut **tx)
    .await?;

    if let Some((purpose, user_id, payee, amount)) = undone {
        wallet::record(tx, user_id, Event::Refunded { reference, payee, amount }).await?;
        outbox.publish(tx, &PaymentRefunded { purpose, reference, user_id, amount }).await?;
    }
    Ok(())
}

async fn earlier_outcome(
    tx: &mut Tx,
    reference: Uuid,
    charge: &Charge,
) -> sqlx::Result<Option<ChargeOutcome>> {
    let status: Option<String> = sqlx::query_scalar(
        "select status from charges
         where reference = $1 and (status = 'cancelled' or (payer_id, payee_id, amount) = ($2, $3, $4))",
    )
    .bind(reference)
    .bind(charge.payer_id)
    .bind(charge.payee_id)
    .bind(charge.amount)
    .fetch_optional(&mut **tx)
    .await?;
    Ok(status.map(|status| match status.as_str() {
        "taken" => ChargeOutcome::Taken,
        "declined" => ChargeOutcome::InsufficientFunds,
        _ => ChargeOutcome::Cancelled,
    }))
}

/// Charge and refund as HTTP routes, which musician's order saga calls.
pub(crate) fn routes() -> Router<App> {
    Router::new().route("/charges/{reference}", put(charge_command).delete(refund_command))
}

async fn charge_command(
    State(app): State<App>,
    Path(reference): Path<Uuid>,
    Json(charge): Json<Charge>,
) -> Result<Json<ChargeOutcome>> {
    Amount::try_from(charge.amount).map_err(|why| Error::Invalid(format!("`amount` {why}.")))?;
    let mut tx = app.db.begin().await?;
    let outcome = take(&mut tx, &app.outbox, reference, &charge).await?;
    tx.commit().await?;
    outcome.map(Json).ok_or_else(|| Error::Conflict("This reference names a different charge.".into()))
}

async fn refund_command(State(app): State<App>, Path(reference): Path<Uuid>) -> Result<StatusCode> {
    let mut tx = app.db.begin().await?;
    refund(&mut tx, &app.outbox, reference).await?;
    tx.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
