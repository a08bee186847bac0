//! The queries that every service with a database answers, with no code of its own.

use axum::Router;
use sqlx::PgPool;

use crate::route;

/// The table, the query's name, and its SQL. A service has the table only if it uses that pattern.
const QUERIES: [(&str, &str, &str); 5] = [
    ("outbox", "unsent-events", "select payload::json->>'id', 'not yet sent to ' || topic from outbox"),
    // Work that is done again after a restore publishes the same id twice.
    (
        "outbox_journal",
        "published-events",
        "select distinct on (event_id) event_id, json_build_array(type, key, published_at) from outbox_journal",
    ),
    (
        "inbox",
        "unhandled-events",
        "select event_id, state || ' for consumer ' || consumer from inbox where state in ('parked', 'dead')",
    ),
    ("sagas", "open-sagas", "select id, state from sagas where state not in ('completed', 'undone')"),
    (
        "pg_prepared_xacts",
        "prepared-transactions",
        "select gid, 'prepared at ' || prepared from pg_prepared_xacts where database = current_database()",
    ),
];

/// A service with no outbox says that it has no unsent events. So the audit never has to take a 404 as a pass.
pub fn common_routes(db: &PgPool) -> Router {
    let routes = QUERIES.into_iter().map(|(table, name, sql)| route(db, (name, sql), Some(table)));
    routes.fold(Router::new(), Router::merge)
}
