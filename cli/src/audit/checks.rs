//! What must hold in a system at rest.

use super::rules::{Rule, Side};

pub struct Check {
    pub name: &'static str,
    pub claim: &'static str,
    pub rules: &'static [Rule],
}

pub const CHECKS: &[Check] = &[BOOKS, CARDS, ORDERS, SUBSCRIPTIONS, NOTIFICATIONS, PLAYS, SLICES, LEFTOVERS];

const BOOKS: Check = Check {
    name: "books",
    claim: "Every movement sums to zero, and every wallet adds up",
    rules: &[
        Rule::None {
            of: "movement",
            services: &["payments"],
            sql: "select movement, 'sums to ' || sum(amount) from entries group by 1 having sum(amount) <> 0",
        },
        Rule::None {
            of: "wallet",
            services: &["payments"],
            sql: "select owner, format('entry %s has version %s, and leaves %s where the snapshot says %s',
                                       place, version, total, coalesce(balance::text, 'nothing'))
                  from (select owner, version, sum(amount) over stream as total, row_number() over stream as place
                        from entries where account = 'wallet'
                        window stream as (partition by owner order by version)) as streams
                  left join wallet_snapshots using (owner, version)
                  where total < 0 or version <> place or balance <> total",
        },
        Rule::Agree {
            on: "charge",
            sides: [
                Side {
                    name: "the charges",
                    service: "payments",
                    sql: "select reference, amount || ' paid by ' || payer_id from charges where status = 'taken'",
                },
                Side {
                    name: "the wallets",
                    service: "payments",
                    sql: "select reference, -sum(amount) || ' paid by ' || owner from entries
                          where account = 'wallet' and kind in ('charge', 'refund')
                          group by reference, owner having sum(amount) <> 0",
                },
            ],
        },
        Rule::Agree {
            on: "top-up",
            sides: [
                Side {
                    name: "the top-ups",
                    service: "payments",
                    sql: "select id, amount from top_ups where status = 'succeeded'",
                },
                CREDITS,
            ],
        },
    ],
};

const CREDITS: Side = Side {
    name: "the wallets",
    service: "payments",
    sql: "select reference, amount from entries where account = 'wallet' and kind = 'top_up'",
};

const CARDS: Check = Check {
    name: "cards",
    claim: "The wallets got what the card provider took",
    rules: &[Rule::Agree {
        on: "top-up",
        sides: [
            CREDITS,
            Side {
                name: "the provider's payments",
                service: "card-sandbox",
                sql: "select coalesce(metadata->>'top_up', id), amount from payment_intents
                      where status = 'succeeded'",
            },
        ],
    }],
};

const ORDERS: Check = Check {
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

const SUBSCRIPTIONS: Check = Check {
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

const NOTIFICATIONS: Check = Check {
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

/// Each pipeline is compared with the history, by the finest thing that it counts.
const PLAYS: Check = Check {
    name: "plays",
    claim: "History, statistics and royalties count the same plays",
    rules: &[
        Rule::Agree {
            on: "track",
            sides: [
                Side {
                    name: "the history",
                    service: "monolith",
                    sql: "select track_id, count(*) || ' plays' from history.plays group by 1",
                },
                Side {
                    name: "the statistics",
                    service: "musician",
                    sql: "select track_id, plays || ' plays'
                          from stats_by_track join stats_generations on number = generation
                          where live_at is not null and retired_at is null",
                },
            ],
        },
        Rule::Agree {
            on: "artist",
            sides: [
                Side {
                    name: "the history",
                    service: "monolith",
                    sql: "select artist_id, count(*) || ' plays'
                          from history.plays join catalogue.tracks on tracks.id = track_id group by 1",
                },
                Side {
                    name: "the daily statistics",
                    service: "musician",
                    sql: "select artist_id, sum(plays) || ' plays'
                          from stats_by_day join stats_generations on number = generation
                          where live_at is not null and retired_at is null group by 1 having sum(plays) <> 0",
                },
            ],
        },
        Rule::Agree {
            on: "payee",
            sides: [
                Side {
                    name: "the history",
                    service: "monolith",
                    sql: "select payee_id, count(*) * 10 || ' earned'
                          from history.plays join catalogue.tracks on tracks.id = track_id group by 1",
                },
                Side {
                    name: "the royalties",
                    service: "payments",
                    sql: "select owner, sum(amount) || ' earned' from entries
                          where account = 'royalties' and kind = 'plays' group by 1",
                },
            ],
        },
    ],
};
const _: () = assert!(payments::royalties::PER_PLAY == 10, "the query above holds the price of a play");

const SLICES: Check =
    Check { name: "slices", claim: "Both copies of each slice match", rules: &[Rule::SlicesMatch] };

const LEFTOVERS: Check = Check {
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
            of: "transaction",
            services: &["monolith", "podcasts", "musician"],
            sql: "select gid, 'prepared at ' || prepared from pg_prepared_xacts where database = current_database()",
        },
    ],
};
