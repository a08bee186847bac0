//! What a user can read of the books: their balances, now or in the past, and the entries behind them.

use axum::extract::State;
use chrono::{DateTime, Utc};
use runtime::{Json, List, Page, Query, Result, User};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{App, royalties, wallet};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_wallet)).routes(routes!(list_entries))
}

#[derive(Serialize, ToSchema)]
struct Balances {
    /// What you can spend, in minor units.
    balance: i64,
    /// What your releases and shows have earned, in minor units. It cannot be spent.
    royalties: i64,
    #[schema(example = "RUB")]
    currency: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct When {
    /// An RFC 3339 time, for the balances as they were then. In a URL, `+` is written `%2B`.
    at: Option<DateTime<Utc>>,
}

/// Read your wallet, as it is or as it was.
#[utoipa::path(get, path = "/wallet", params(When), responses((status = 200, body = Balances)))]
async fn get_wallet(State(app): State<App>, user: User, Query(when): Query<When>) -> Result<Json<Balances>> {
    // chrono accepts years too early for PostgreSQL. No entry is older than 1970, so earlier times become that.
    let time = when.at.unwrap_or(DateTime::<Utc>::MAX_UTC).max(DateTime::UNIX_EPOCH);
    let mut connection = app.db.acquire().await?;
    Ok(Json(Balances {
        balance: wallet::load(&mut *connection, user.id, time).await?.balance,
        royalties: royalties::balance(&mut *connection, user.id, time).await?,
        currency: app.currency.code().to_owned(),
    }))
}

#[derive(Serialize, FromRow, ToSchema)]
struct Entry {
    /// The movement that this entry is one side of.
    id: Uuid,
    /// `top_up`, `charge`, `refund` or `plays`.
    #[schema(example = "top_up")]
    kind: String,
    /// What the account gained, in minor units. A loss is negative.
    amount: i64,
    /// The top-up, order or subscription. It is null for plays.
    reference: Option<Uuid>,
    at: DateTime<Utc>,
}

#[derive(Default, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
enum Account {
    #[default]
    Wallet,
    Royalties,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    /// `wallet` unless given.
    #[param(inline)]
    account: Option<Account>,
}

/// List the entries that your balance, or your royalties, add up from.
#[utoipa::path(get, path = "/wallet/entries", params(Which, Page), responses((status = 200, body = List<Entry>)))]
async fn list_entries(
    State(app): State<App>,
    user: User,
    Query(which): Query<Which>,
    page: Page,
) -> Result<Json<List<Entry>>> {
    let entries = sqlx::query_as(
        "select movement as id, kind, amount, reference, at from entries
         where owner = $1 and account = $2 and (at, movement) < ($3, $4)
         order by at desc, movement desc limit $5",
    )
    .bind(user.id)
    .bind(which.account.unwrap_or_default());
    Ok(Json(page.fetch(&app.db, entries, |entry: &Entry| (entry.at, entry.id)).await?))
}
