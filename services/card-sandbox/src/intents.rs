//! Payment intents: created and confirmed in one call, and found again by their metadata.

use std::collections::BTreeMap;

use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use idempotency::{Key, Reply};
use runtime::{Amount, Tx};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{FromRow, PgPool, types};
use uuid::Uuid;

use crate::cards::Card;
use crate::error::Error;

/// The sandbox has one API key, so all idempotency keys have one owner.
const MERCHANT: Uuid = Uuid::nil();
/// The most results that a search gives, as in Stripe's API.
const MAX_RESULTS: i64 = 100;

type Fields = BTreeMap<String, String>;

#[derive(Serialize, FromRow)]
#[serde(tag = "object", rename = "payment_intent")]
struct Intent {
    id: String,
    amount: i64,
    currency: String,
    payment_method: String,
    status: String,
    metadata: types::Json<Fields>,
}

/// Charges a card. The first result under a key is stored and replayed, even a 500.
pub async fn create(
    State(db): State<PgPool>,
    headers: HeaderMap,
    form: Result<Form<Fields>, FormRejection>,
) -> Result<Response, Error> {
    let (key, Form(form)) = (Key::from_headers(&headers)?, form?);
    let (card, intent) = read(&form)?;

    let mut tx = db.begin().await?;
    if let Some(first) = key.claim(&mut tx, MERCHANT, &form).await? {
        return Ok(first.into_response());
    }
    if card != Card::FailsBeforeCharge {
        save(&mut tx, &intent).await?;
    }
    let reply = match card {
        Card::Declined => Reply::capture(Error::declined()).await?,
        Card::FailsAfterCharge | Card::FailsBeforeCharge => Reply::capture(Error::internal()).await?,
        Card::Works | Card::Stalls | Card::DropsConnection => Reply::json(StatusCode::OK, &intent)?,
    };
    let reply = key.store(&mut tx, MERCHANT, reply).await?;
    tx.commit().await?;
    Ok(card.deliver(reply).await)
}

fn read(form: &Fields) -> Result<(Card, Intent), Error> {
    let field = |name| form.get(name).ok_or_else(|| Error::invalid(format!("`{name}` is missing.")));
    if form.iter().any(|(name, value)| name.contains('\0') || value.contains('\0')) {
        return Err(Error::invalid("Text must not contain the character U+0000."));
    }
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
        status: if card == Card::Declined { "requires_payment_method" } else { "succeeded" }.to_owned(),
        metadata: types::Json(metadata.collect()),
    };
    Ok((card, intent))
}

async fn save(tx: &mut Tx, intent: &Intent) -> sqlx::Result<()> {
    sqlx::query(
        "insert into payment_intents (id, amount, currency, payment_method, status, metadata)
         values ($1, $2, $3, $4, $5, $6)",
    )
    .bind(&intent.id)
    .bind(intent.amount)
    .bind(&intent.currency)
    .bind(&intent.payment_method)
    .bind(&intent.status)
    .bind(&intent.metadata)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

#[derive(Deserialize)]
pub struct Search {
    query: String,
}

/// Finds payments by one form of query: `metadata['name']:'value'`.
pub async fn search(
    State(db): State<PgPool>,
    search: Result<Query<Search>, QueryRejection>,
) -> Result<Json<Value>, Error> {
    let Query(Search { query }) = search?;
    let pair = query.strip_prefix("metadata['").and_then(|rest| rest.strip_suffix('\'')?.split_once("']:'"));
    let (name, value) = pair
        .filter(|_| !query.contains('\0'))
        .ok_or_else(|| Error::invalid("The sandbox searches only by metadata['name']:'value'."))?;
    let found: Vec<Intent> = sqlx::query_as("select * from payment_intents where metadata @> $1 limit $2")
        .bind(json!({ name: value }))
        .bind(MAX_RESULTS)
        .fetch_all(&db)
        .await?;
    Ok(Json(json!({ "object": "search_result", "data": found })))
}
