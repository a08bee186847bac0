//! No work is left half done.

use super::{Check, Rule};

pub const LEFTOVERS: Check = Check {
    name: "leftovers",
    claim: "Nothing is left in an outbox, a retry queue, a saga or a prepared transaction",
    rules: &[
        Rule::None {
            of: "event",
            services: &["monolith", "podcasts", "musician", "payments"],
            sql: "select payload::json->>'id', 'not yet sent to ' || topic from outbox",
        },
        Rule::None {
            of: "event",
            services: &["monolith", "podcasts", "musician", "payments", "notifications"],
            sql: "select event_id, state || ' for consumer ' || consumer from inbox_lines",
        },
        Rule::None {
            of: "saga",
            services: &["musician"],
            sql: "select id, state from sagas where state not in ('completed', 'undone')",
        },
        Rule::None {
            of: "order",
            services: &["musician"],
            sql: "select id, status from orders where status = 'pending'",
        },
        Rule::None {
            of: "subscription",
            services: &["podcasts"],
            sql: "select id, status from subscriptions where status = 'pending'",
        },
        Rule::None {
            of: "top-up",
            services: &["payments"],
            sql: "select id, status from top_ups where status = 'pending'",
        },
        Rule::None {
            of: "notification",
            services: &["notifications"],
            sql: "select subject_id, 'has yet to reach all followers' from fan_outs
                  union all select id, 'has yet to be mailed' from mails where send_at is not null",
        },
        Rule::None {
            of: "mail",
            services: &["notifications"],
            sql: "select id, 'given up, and neither sent again nor discarded' from mails where send_at is null",
        },
        Rule::None {
            of: "transaction",
            services: &["monolith", "podcasts", "musician"],
            sql: "select gid, 'prepared at ' || prepared from pg_prepared_xacts where database = current_database()",
        },
    ],
};
