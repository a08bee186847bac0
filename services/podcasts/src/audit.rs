//! What this service tells `pymusic audit`. The checks in `tools/audit` ask for each query by its name, and
//! compare the facts as text, so a fact must be worded as the other service words it.

pub const QUERIES: &[facts::Query] = &[
    (
        "subscriptions",
        "select id, concat_ws(' ', price, case status when 'refunded' then status else 'taken' end,
                              'for', listener_id)
         from subscriptions where status in ('active', 'expired', 'refunded')",
    ),
    ("pending-subscriptions", "select id, status from subscriptions where status = 'pending'"),
];
