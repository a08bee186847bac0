//! What this service tells `pymusic audit`. The checks in `tools/audit` ask for each query by its name, and
//! compare the facts as text, so a fact must be worded as the other service words it.

pub const QUERIES: &[facts::Query] = &[
    (
        "unbalanced-movements",
        "select movement, 'sums to ' || sum(amount) from entries group by 1 having sum(amount) <> 0",
    ),
    // A wallet is never below zero, its versions have no gap, and each snapshot equals the entries up to it.
    (
        "broken-wallets",
        "select owner, format('entry %s has version %s, and leaves %s where the snapshot says %s',
                              place, version, total, coalesce(balance::text, 'nothing'))
         from (select owner, version, sum(amount) over stream as total, row_number() over stream as place
               from entries where account = 'wallet'
               window stream as (partition by owner order by version)) as streams
         left join wallet_snapshots using (owner, version)
         where total < 0 or version <> place or balance <> total",
    ),
    ("charges", "select reference, amount || ' paid by ' || payer_id from charges where status = 'taken'"),
    (
        "wallet-charges",
        "select reference, -sum(amount) || ' paid by ' || owner from entries
         where account = 'wallet' and kind in ('charge', 'refund')
         group by reference, owner having sum(amount) <> 0",
    ),
    ("top-ups", "select id, amount from top_ups where status = 'succeeded'"),
    ("wallet-top-ups", "select reference, amount from entries where account = 'wallet' and kind = 'top_up'"),
    (
        "order-charges",
        "select reference, amount || ' paid by ' || payer_id from charges
         where purpose = 'order' and status = 'taken'",
    ),
    (
        "subscription-charges",
        "select reference, concat_ws(' ', amount, status, 'for', payer_id) from charges
         where purpose = 'subscription' and status in ('taken', 'refunded')",
    ),
    // The plays that earned royalties, plus those that earned none.
    (
        "plays-by-payee",
        "select owner, trim_scale(sum(plays)) || ' plays'
         from (select owner, amount / 10.0 from entries where account = 'royalties' and kind = 'plays'
               union all select owner, plays from unpaid_plays) as paid_or_not (owner, plays)
         group by 1",
    ),
    ("pending-top-ups", "select id, status from top_ups where status = 'pending'"),
];
const _: () = assert!(crate::royalties::PER_PLAY == 10, "`plays-by-payee` divides by the price of a play");
