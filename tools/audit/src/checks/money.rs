//! Money is neither made nor lost.

use super::{Check, Rule, Side};

pub const BOOKS: Check = Check {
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

pub const CARDS: Check = Check {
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
