//! Payment intents: created and confirmed in one call. One that is left open can be cancelled.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::rejection::FormRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use contracts::Amount;
use idempotency::{Claimed, Key, Reply};
use runtime::Tx;
use serde::Serialize;
use sqlx::{FromRow, PgPool, types};
use uuid::Uuid;

use crate::cards::{Answer, Card, LATER};
use crate::error::Error;
use crate::queries::find;

/// The sandbox has one API key, so all idempotency keys have one owner.
const MERCHANT: Uuid = Uuid::nil();
/// How often the sandbox looks for open payments to charge.
pub const ROLL_FORWARD_PAUSE: Duration = Duration::from_secs(1);

type Fields = BTreeMap<String, String>;

#[derive(Serialize, FromRow)]
#[serde(tag = "object", rename = "payment_intent")]
pub struct Intent {
    id: String,
    amount: i64,
    currency: String,
    pub payment_method: String,
    pub status: String,
    metadata: types::Json<Fields>,
}

/// Charges a card. The first result under a key is stored and replayed, even a 500.
pub async fn create(
    State(db): State<PgPool>,
    headers: HeaderMap,
    form: Result<Form<Fields>, FormRejection>,
) -> Result<Response, Error> {
    let (key, Form(form)) = (Key::from_headers(&headers)?, form.map_err(Error::invalid)?);
    let (card, intent) = read(&form)?;

    let mut tx = match key.begin(db.begin().await?, MERCHANT, &form).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply.into_response()),
    };
    if card.status.is_some() {
        save(&mut tx, &intent, card.is_charged_later.then_some(LATER)).await?;
    }
    let reply = match card.answer {
        Answer::Decline { message } => Reply::capture(Error::declined(message)).await?,
        Answer::Failure | Answer::FinalFailure => Reply::capture(Error::internal()).await?,
        Answer::Payment | Answer::Stall | Answer::Drop => Reply::json(StatusCode::OK, &intent)?,
    };
    let reply = tx.commit(reply).await?;
    Ok(card.deliver(reply).await)
}

fn read(form: &Fields) -> Result<(Card, Intent), Error> {
    let field = |name| form.get(name).ok_or_else(|| Error::invalid(format!("`{name}` is missing.")));
    if field("confirm")? != "true" {
        return Err(Error::invalid("The sandbox needs `confirm=true`."));
    }
    let amount = field("amount")?.parse().ok().and_then(|amount: i64| Amount::try_from(amount).ok());
    let amount =
        amount.ok_or_else(|| Error::invalid("`amount` must be a positive number of up to 8 digits."))?;
    let payment_method = field("payment_method")?.clone();
    let card = Card::named(&payment_method)
        .ok_or_else(|| Error::invalid(format!("There is no payment method {payment_method}.")))?;
    let metadata = form.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix("metadata[")?.strip_suffix(']')?.to_owned(), value.clone()))
    });
    let intent = Intent {
        id: format!("pi_{}", Uuid::now_v7().simple()),
        amount: amount.0,
        currency: field("currency")?.clone(),
        payment_method,
        status: card.status.unwrap_or_default().to_owned(),
        metadata: types::Json(metadata.collect()),
    };
    Ok((card, intent))
}

async fn save(tx: &mut Tx, intent: &Intent, charge_in: Option<Duration>) -> sqlx::Result<()> {
    sqlx::query(
        "insert into payment_intents (id, amount, currency, payment_method, status, metadata, charge_at)
         values ($1, $2, $3, $4, $5, $6, now() + $7)",
    )
    .bind(&intent.id)
    .bind(intent.amount)
    .bind(&intent.currency)
    .bind(&intent.payment_method)
    .bind(&intent.status)
    .bind(&intent.metadata)
    .bind(charge_in)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Cancels a payment that is open. It is too late for one that is already being processed.
pub async fn cancel(State(db): State<PgPool>, Path(id): Path<String>) -> Result<Json<Intent>, Error> {
    let cancel = sqlx::query(
        "update payment_intents set status = 'canceled', charge_at = null
         where id = $1 and status not in ('succeeded', 'canceled', 'processing')",
    );
    let was_open = cancel.bind(&id).execute(&db).await?.rows_affected() == 1;
    let intent = find(&db, &id).await?;
    if !was_open {
        return Err(Error::invalid(format!(
            "A payment whose status is {} cannot be canceled.",
            intent.status
        )));
    }
    Ok(Json(intent))
}

/// Charges the open payments whose time has come, as a provider does when it cleans up after a 500.
pub async fn roll_forward(db: PgPool) -> sqlx::Result<()> {
    let charge = "update payment_intents set status = 'succeeded', charge_at = null where charge_at <= now()";
    sqlx::query(charge).execute(&db).await.map(drop)
}
