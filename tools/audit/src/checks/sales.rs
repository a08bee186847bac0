//! What was paid for was delivered, and the buyer was notified.

use super::{Check, Rule, Side};

pub const ORDERS: Check = Check {
    name: "orders",
    claim: "Copies sold, library grants and charges agree",
    rules: &[
        Rule::None { of: "release", service: "musician", query: "miscounted-editions" },
        Rule::Agree {
            on: "order",
            left: Side::new("the sales", "musician", "sales"),
            right: Side::new("the libraries", "monolith", "grants"),
        },
        Rule::Agree {
            on: "order",
            left: Side::new("the sales", "musician", "paid-sales"),
            right: Side::new("the charges", "payments", "order-charges"),
        },
        Rule::Agree {
            on: "artist",
            left: Side::new("the sales", "musician", "sales-by-artist"),
            right: Side::new("the statistics", "musician", "counted-sales-by-artist"),
        },
    ],
};

pub const SUBSCRIPTIONS: Check = Check {
    name: "subscriptions",
    claim: "Subscriptions and charges agree",
    rules: &[Rule::Agree {
        on: "subscription",
        left: Side::new("the subscriptions", "podcasts", "subscriptions"),
        right: Side::new("the charges", "payments", "subscription-charges"),
    }],
};

pub const NOTIFICATIONS: Check = Check {
    name: "notifications",
    claim: "No notification is doubled, and every order has its own",
    rules: &[
        Rule::None { of: "subject", service: "notifications", query: "doubled-notifications" },
        Rule::Agree {
            on: "order",
            left: Side::new("the orders", "musician", "ended-orders"),
            right: Side::new("the notifications", "notifications", "order-notifications"),
        },
    ],
};
