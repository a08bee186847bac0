//! No work is left half done.

use super::{Check, Rule};

pub const LEFTOVERS: Check = Check {
    name: "leftovers",
    claim: "Nothing is left in an outbox, a retry queue, a saga or a prepared transaction",
    rules: &[
        Rule::NoneAnywhere(&[
            ("event", "unsent-events"),
            ("event", "unhandled-events"),
            ("saga", "open-sagas"),
            ("transaction", "prepared-transactions"),
        ]),
        Rule::None { of: "order", service: "musician", query: "pending-orders" },
        Rule::None { of: "subscription", service: "podcasts", query: "pending-subscriptions" },
        Rule::None { of: "top-up", service: "payments", query: "pending-top-ups" },
        Rule::None { of: "notification", service: "notifications", query: "unsent-notifications" },
        Rule::None { of: "mail", service: "notifications", query: "failed-mails" },
    ],
};
