//! What was paid for was delivered, and told.

use super::{Check, Rule, Side};

pub const ORDERS: Check = Check {
    name: "orders",
    claim: "Copies sold, library grants and charges agree",
    rules: &[
        Rule::None {
            of: "release",
            services: &["musician"],
            sql: "select releases.id, format('%s of %s copies are left after %s sales', copies_left, copies, count(orders))
                  from releases left join orders on release_id = releases.id and status = 'completed'
                  where copies is not null group by releases.id having copies - copies_left <> count(orders)",
        },
        Rule::Agree {
            on: "order",
            sides: [
                Side {
                    name: "the sales",
                    service: "musician",
                    sql: "select id, release_id || ' for ' || buyer_id from orders where status = 'completed'",
                },
                Side {
                    name: "the libraries",
                    service: "monolith",
                    sql: "select order_id, release_id || ' for ' || user_id from library.grants
                          where outcome = 'granted'",
                },
            ],
        },
        Rule::Agree {
            on: "order",
            sides: [
                Side {
                    name: "the sales",
                    service: "musician",
                    sql: "select id, price || ' paid by ' || buyer_id from orders
                          where status = 'completed' and price > 0",
                },
                Side {
                    name: "the charges",
                    service: "payments",
                    sql: "select reference, amount || ' paid by ' || payer_id from charges
                          where purpose = 'order' and status = 'taken'",
                },
            ],
        },
        Rule::Agree {
            on: "artist",
            sides: [
                Side {
                    name: "the sales",
                    service: "musician",
                    sql: "select artist_id, count(*) || ' copies' from orders join releases on releases.id = release_id
                          where status = 'completed' group by 1",
                },
                Side {
                    name: "the statistics",
                    service: "musician",
                    sql: "select artist_id, sum(copies_sold) || ' copies'
                          from stats_by_day join stats_generations on number = generation
                          where live_at is not null and retired_at is null group by 1 having sum(copies_sold) <> 0",
                },
            ],
        },
    ],
};

pub const SUBSCRIPTIONS: Check = Check {
    name: "subscriptions",
    claim: "Subscriptions and charges agree",
    rules: &[Rule::Agree {
        on: "subscription",
        sides: [
            Side {
                name: "the subscriptions",
                service: "podcasts",
                sql: "select id, concat_ws(' ', price, case status when 'refunded' then status else 'taken' end,
                                           'for', listener_id)
                      from subscriptions where status in ('active', 'expired', 'refunded')",
            },
            Side {
                name: "the charges",
                service: "payments",
                sql: "select reference, concat_ws(' ', amount, status, 'for', payer_id) from charges
                      where purpose = 'subscription' and status in ('taken', 'refunded')",
            },
        ],
    }],
};

pub const NOTIFICATIONS: Check = Check {
    name: "notifications",
    claim: "No notification is doubled, and every order has its own",
    rules: &[
        Rule::None {
            of: "subject",
            services: &["notifications"],
            sql: "select subject_id, format('%s `%s` notifications for %s', count(*), kind, user_id)
                  from notifications group by subject_id, kind, user_id having count(*) > 1",
        },
        Rule::Agree {
            on: "order",
            sides: [
                Side {
                    name: "the orders",
                    service: "musician",
                    sql: "select id, 'order_' || status from orders where status <> 'pending'",
                },
                Side {
                    name: "the notifications",
                    service: "notifications",
                    sql: "select subject_id, kind from notifications where kind like 'order%'",
                },
            ],
        },
    ],
};
