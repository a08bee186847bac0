//! How a service answers the audit. It names some read-only queries, and serves each as `GET /audit/NAME`.
//!
//! The audit then needs no database's password, and no service's tables are known outside that service.
//! A reply is a stream of [`Line`]s, sorted by id, so that the audit can merge two of them in constant memory.

mod common;
mod stream;

use axum::Router;
use axum::routing::get;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

pub use common::common_routes;

/// A name, and SQL that selects two columns: the id of a thing, and a fact about it, such as `3 plays`.
pub type Query = (&'static str, &'static str);

/// One line of a reply, as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Fact(Fact),
    /// Sent every few seconds, so that neither a proxy nor the reader gives up on a slow query.
    Heartbeat,
    /// The last line of a complete reply. Without it, a reply that was cut short could pass a check.
    End,
    /// The last line if the query failed. The status is 200 even then, because it is sent before the query runs.
    Failed(String),
}

/// Rows with the same id are joined into one fact, so a doubled row shows as `5 and 5`.
#[derive(Serialize, Deserialize, sqlx::FromRow)]
pub struct Fact {
    pub id: String,
    pub text: String,
}

/// Routes for the internal listener.
pub fn routes(db: &PgPool, queries: &[Query]) -> Router {
    queries.iter().fold(Router::new(), |routes, &query| routes.merge(route(db, query, None)))
}

/// With `if_table`, a database that lacks that table answers with no facts.
fn route(db: &PgPool, (name, sql): Query, if_table: Option<&'static str>) -> Router {
    let db = db.clone();
    Router::new().route(&format!("/audit/{name}"), get(async move || stream::reply(db, name, sql, if_table)))
}
