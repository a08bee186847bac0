//! What must hold in a system at rest. A rule names a service and a query in that service's `audit.rs`.

use super::rules::{Rule, Side};

pub struct Check {
    pub name: &'static str,
    pub claim: &'static str,
    pub rules: &'static [Rule],
}

const CREDITS: Side = Side::new("the wallets", "payments", "wallet-top-ups");

pub const CHECKS: &[Check] = &[
    Check {
        name: "events",
        claim: "Every event has reached each of its consumers",
        rules: &[Rule::EventsArrived],
    },
    // Money is neither made nor lost.
    Check {
        name: "books",
        claim: "Every movement sums to zero, and every wallet adds up",
        rules: &[
            Rule::None { of: "movement", service: "payments", query: "unbalanced-movements" },
            Rule::None { of: "wallet", service: "payments", query: "broken-wallets" },
            Rule::Agree {
                on: "charge",
                left: Side::new("the charges", "payments", "charges"),
                right: Side::new("the wallets", "payments", "wallet-charges"),
            },
            Rule::Agree {
                on: "top-up",
                left: Side::new("the top-ups", "payments", "top-ups"),
                right: CREDITS,
            },
        ],
    },
    Check {
        name: "cards",
        claim: "The wallets got what the card provider took",
        rules: &[Rule::Agree {
            on: "top-up",
            left: CREDITS,
            right: Side::new("the provider's payments", "card-sandbox", "payments"),
        }],
    },
    // What was paid for was delivered, and the buyer was notified.
    Check {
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
    },
    Check {
        name: "subscriptions",
        claim: "Subscriptions and charges agree",
        rules: &[Rule::Agree {
            on: "subscription",
            left: Side::new("the subscriptions", "podcasts", "subscriptions"),
            right: Side::new("the charges", "payments", "subscription-charges"),
        }],
    },
    Check {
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
    },
    // Three consumers read every play: the history, the statistics and the royalties. Each must count it once.
    // The other two keep only totals, so the history is summed in the same way: by track, by artist and by payee.
    Check {
        name: "plays",
        claim: "History, statistics and royalties count the same plays",
        rules: &[
            Rule::Agree {
                on: "track",
                left: Side::new("the history", "monolith", "plays-by-track"),
                right: Side::new("the statistics", "musician", "plays-by-track"),
            },
            Rule::Agree {
                on: "artist",
                left: Side::new("the history", "monolith", "plays-by-artist"),
                right: Side::new("the daily statistics", "musician", "plays-by-artist"),
            },
            Rule::Agree {
                on: "payee",
                left: Side::new("the history", "monolith", "plays-by-payee"),
                right: Side::new("the royalties", "payments", "plays-by-payee"),
            },
        ],
    },
    // What a service has copied from another is what that one holds now.
    Check {
        name: "copies",
        claim: "The catalogue and notifications' users match their sources",
        rules: &[
            Rule::Agree {
                on: "track",
                left: Side::new("musician", "musician", "tracks"),
                right: Side::new("the catalogue", "monolith", "tracks"),
            },
            // The artists' source is the side that owns their slice. This rule is for musician, and the next for the monolith.
            Rule::Agree {
                on: "artist",
                left: Side::new("musician", "musician", "artists"),
                right: Side::new("the catalogue", "monolith", "catalogue-artists"),
            },
            Rule::None { of: "artist", service: "monolith", query: "stale-artists" },
            Rule::Agree {
                on: "user",
                left: Side::new("the accounts", "monolith", "users"),
                right: Side::new("notifications", "notifications", "users"),
            },
        ],
    },
    Check { name: "slices", claim: "Both copies of each slice match", rules: &[Rule::SlicesMatch] },
    Check {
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
    },
];
