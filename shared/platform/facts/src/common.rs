//! The queries that every service with a database answers, with no code of its own.

use axum::Router;
use sqlx::PgPool;

use crate::{Query, route};

/// Each with the table that it reads, which a service has only if it uses that pattern.
const QUERIES: [(&str, Query); 5] = [
    ("outbox", ("unsent-events", "select payload::json->>'id', 'not yet sent to ' || topic from outbox")),
    // Work that is done again after a restore publishes the same id twice.
    (
        "outbox_journal",
        (
            "published-events",
            "select distinct on (event_id) event_id, json_build_array(type, key, published_at) from outbox_journal",
        ),
    ),
    (
        "inbox",
        (
            "unhandled-events",
            "select event_id, state || ' for consumer ' || consumer from inbox where state in ('parked', 'dead')",
        ),
    ),
    ("sagas", ("open-sagas", "select id, state from sagas where state not in ('completed', 'undone')")),
    (
        "pg_prepared_xacts",
        (
            "prepared-transactions",
            "select gid, 'prepared at ' || prepared from pg_prepared_xacts where database = current_database()",
        ),
    ),
];

/// A service with no outbox says that it has no unsent events. So the audit never has to take a 404 as a pass.
pub fn common_routes(db: &PgPool) -> Router {
    QUERIES
        .into_iter()
        .fold(Router::new(), |routes, (table, query)| routes.merge(route(db, query, Some(table))))
}
