//! Top-ups: money from a card into a wallet.
//!
//! The card is charged in another company's database, which no transaction of ours can reach. So the
//! top-up is first committed as pending, and `settlement.rs` finishes it even if this request dies.

use axum::extract::State;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use contracts::{Amount, Currency};
use events::Cause;
use idempotency::{Claim, Claimed, Key, Reply};
use runtime::{Error, IdempotencyKey, Json, Path, Result, Tx, User};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgExecutor, PgPool, types};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{App, settlement};

/// The longest id that the provider gives.
const MAX_PAYMENT_METHOD: usize = 255;

pub(crate) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(top_up)).routes(routes!(get_top_up))
}

#[derive(Serialize, FromRow, ToSchema)]
pub struct TopUp {
    pub id: Uuid,
    pub amount: i64,
    #[schema(example = "RUB")]
    pub currency: String,
    #[schema(inline)]
    pub status: Status,
    /// Why it was declined.
    pub reason: Option<String>,
    pub created_at: DateTime<Utc>,
    #[serde(skip)]
    pub(crate) user_id: Uuid,
    #[serde(skip)]
    pub(crate) payment_method: String,
    #[serde(skip)]
    pub(crate) idempotency_key: String,
    #[serde(skip)]
    #[sqlx(json)]
    pub(crate) cause: Cause,
    #[serde(skip)]
    pub(crate) look_up: bool,
}

/// The columns of a [`TopUp`]. A macro, so that `concat!` can put them into a query.
macro_rules! columns {
    () => {
        "id, amount, currency, status, reason, created_at, user_id, payment_method, idempotency_key, cause, look_up"
    };
}
pub(crate) use columns;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Status {
    /// The card may or may not have been charged.
    Pending,
    Succeeded,
    Declined,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct NewTopUp {
    pub amount: Amount,
    /// The provider's name for a card. The sandbox knows `pm_card_visa` and `pm_card_chargeDeclined`.
    #[schema(example = "pm_card_visa")]
    pub payment_method: String,
}

/// Add money to your wallet from a card.
#[utoipa::path(
    post, path = "/top-ups", params(IdempotencyKey),
    responses(
        (status = 201, body = TopUp, description = "The money is in the wallet."),
        (status = 202, body = TopUp, description = "The outcome is not known yet. Ask again with the same key."),
        (status = 402, description = "The card was declined."),
    )
)]
async fn top_up(
    State(app): State<App>,
    user: User,
    IdempotencyKey(key): IdempotencyKey,
    Json(new): Json<NewTopUp>,
) -> Result<Reply> {
    check_payment_method(&new.payment_method)?;
    let mut tx = match key.begin(app.db.begin().await?, user.id, &("POST /top-ups", &new)).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    // The key may have been pruned, but its top-up has not. So a card is charged once however late the repeat is.
    if let Some(first) = find_by_key(&mut tx, user.id, &key).await? {
        let is_repeat = first.amount == new.amount.0 && first.payment_method == new.payment_method;
        return if is_repeat { first.reply().await } else { Err(idempotency::Error::Reused.into()) };
    }
    let top_up = intend(tx, user.id, &key, &new, app.currency.code()).await?;
    settlement::attempt(&app, &top_up).await
}

/// Commits a pending top-up before the card is charged. Until its lease ends, only this request works on it.
pub async fn intend(
    mut tx: Claim,
    user_id: Uuid,
    key: &Key,
    new: &NewTopUp,
    currency: &str,
) -> Result<TopUp> {
    let top_up: TopUp = sqlx::query_as(concat!(
        "insert into top_ups (id, user_id, amount, currency, payment_method, idempotency_key, cause, next_try_at)
         values ($1, $2, $3, $4, $5, $6, $7, now() + $8) returning ",
        columns!(),
    ))
    .bind(Uuid::now_v7())
    .bind(user_id)
    .bind(new.amount)
    .bind(currency)
    .bind(&new.payment_method)
    .bind(key.as_str())
    .bind(types::Json(Cause::current()))
    .bind(settlement::LEASE)
    .fetch_one(&mut **tx)
    .await?;
    tx.commit_provisional(top_up.reply().await?, settlement::LEASE).await?;
    Ok(top_up)
}

/// Read one of your top-ups.
#[utoipa::path(get, path = "/top-ups/{id}", responses((status = 200, body = TopUp)))]
async fn get_top_up(State(app): State<App>, user: User, Path(id): Path<Uuid>) -> Result<Json<TopUp>> {
    Ok(Json(find(&app.db, user.id, id).await?))
}

pub(crate) async fn find(db: impl PgExecutor<'_>, user_id: Uuid, id: Uuid) -> Result<TopUp> {
    let top_up =
        sqlx::query_as(concat!("select ", columns!(), " from top_ups where id = $1 and user_id = $2"));
    top_up.bind(id).bind(user_id).fetch_optional(db).await?.ok_or(Error::NotFound("top-up"))
}

async fn find_by_key(tx: &mut Tx, user_id: Uuid, key: &Key) -> sqlx::Result<Option<TopUp>> {
    let newest = sqlx::query_as(concat!(
        "select ",
        columns!(),
        " from top_ups where user_id = $1 and idempotency_key = $2 order by created_at desc limit 1",
    ));
    newest.bind(user_id).bind(key.as_str()).fetch_optional(&mut **tx).await
}

/// Refuses a card number that was sent by mistake, so that it is never stored. The error does not quote it.
fn check_payment_method(id: &str) -> Result<()> {
    let plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !(id.starts_with("pm_") && plain && id.len() <= MAX_PAYMENT_METHOD) {
        return Err(Error::Invalid("`payment_method` must be a provider's id, such as pm_card_visa.".into()));
    }
    Ok(())
}

impl TopUp {
    /// The reply to `POST /top-ups`, for the top-up's present status.
    pub(crate) async fn reply(&self) -> Result<Reply> {
        let reply = match self.status {
            Status::Pending => Reply::json(StatusCode::ACCEPTED, self),
            Status::Succeeded => Reply::json(StatusCode::CREATED, self),
            Status::Declined => {
                let reason = self.reason.clone().unwrap_or_default();
                Reply::capture(Error::Refused(StatusCode::PAYMENT_REQUIRED, reason)).await
            }
        };
        Ok(reply?.location(system::service("payments").public_path(&format!("/top-ups/{}", self.id))))
    }
}

/// Amounts are stored with no currency. Changing the setting from RUB to USD would make every rouble a dollar.
pub(crate) async fn check_currency(db: &PgPool, currency: &Currency) -> anyhow::Result<()> {
    let used = sqlx::query_scalar::<_, String>("select currency from top_ups limit 1");
    if let Some(used) = used.fetch_optional(db).await? {
        let code = currency.code();
        anyhow::ensure!(used == code, "PYMUSIC_CURRENCY is {code}, but the wallets hold {used}");
    }
    Ok(())
}
