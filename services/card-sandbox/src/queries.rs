//! The three ways to find a payment: by its id, in the list, and by a search. Only the search can be behind.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::{FromRow, PgPool};

use crate::cards::{Card, LATER, Search};
use crate::error::Error;
use crate::intents::Intent;

/// The size of a page, unless another is asked for, and the largest. Both are as in Stripe's API.
const DEFAULT_LIMIT: u8 = 10;
const MAX_LIMIT: u8 = 100;

pub async fn retrieve(State(db): State<PgPool>, Path(id): Path<String>) -> Result<Json<Intent>, Error> {
    Ok(Json(find(&db, &id).await?))
}

pub async fn find(db: &PgPool, id: &str) -> Result<Intent, Error> {
    let intent = sqlx::query_as(
        "select id, amount, currency, payment_method, status, metadata from payment_intents where id = $1",
    );
    intent.bind(id).fetch_optional(db).await?.ok_or_else(Error::not_found)
}

#[derive(Deserialize)]
pub struct Page {
    /// In seconds since 1970.
    #[serde(rename = "created[gte]", default)]
    since: u32,
    starting_after: Option<String>,
    limit: Option<u8>,
}

/// Lists payments, newest first.
pub async fn list(
    State(db): State<PgPool>,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<Json<Value>, Error> {
    let Query(Page { since, starting_after, limit }) = page.map_err(Error::invalid)?;
    let limit = limit.unwrap_or(DEFAULT_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Error::invalid(format!("`limit` must be from 1 to {MAX_LIMIT}.")));
    }
    let mut intents: Vec<Intent> = sqlx::query_as(
        "select id, amount, currency, payment_method, status, metadata from payment_intents
         where created_at >= to_timestamp($1)
           and ($2::text is null or (created_at, id) < (select created_at, id from payment_intents where id = $2))
         order by created_at desc, id desc limit $3 + 1",
    )
    .bind(f64::from(since))
    .bind(starting_after)
    .bind(i64::from(limit))
    .fetch_all(&db)
    .await?;
    let has_more = intents.len() > limit.into();
    intents.truncate(limit.into());
    Ok(Json(json!({ "object": "list", "data": intents, "has_more": has_more })))
}

#[derive(Deserialize)]
pub struct Terms {
    query: String,
}

#[derive(FromRow)]
struct Match {
    #[sqlx(flatten)]
    intent: Intent,
    is_new: bool,
}

/// Finds payments by one form of query: `metadata['name']:'value'`.
pub async fn search(
    State(db): State<PgPool>,
    terms: Result<Query<Terms>, QueryRejection>,
) -> Result<Json<Value>, Error> {
    let Query(Terms { query }) = terms.map_err(Error::invalid)?;
    let pair = query.strip_prefix("metadata['").and_then(|rest| rest.strip_suffix('\'')?.split_once("']:'"));
    let (name, value) =
        pair.ok_or_else(|| Error::invalid("The sandbox searches only by metadata['name']:'value'."))?;
    let matches: Vec<Match> = sqlx::query_as(
        "select id, amount, currency, payment_method, status, metadata, created_at > now() - $2 as is_new
         from payment_intents where metadata @> $1 limit $3",
    )
    .bind(json!({ name: value }))
    .bind(LATER)
    .bind(i64::from(MAX_LIMIT))
    .fetch_all(&db)
    .await?;

    let mut found = Vec::new();
    for Match { mut intent, is_new } in matches {
        match Card::named(&intent.payment_method).map(|card| card.search) {
            Some(Search::Refused) => return Err(Error::invalid("Search is not available to this account.")),
            Some(Search::Late) if is_new => continue,
            Some(Search::Stale) => intent.status = "requires_payment_method".to_owned(),
            _ => {}
        }
        found.push(intent);
    }
    Ok(Json(json!({ "object": "search_result", "data": found })))
}
