//! What this service tells `pymusic audit`. The checks in `tools/audit` ask for each query by its name, and
//! compare the facts as text, so a fact must be worded as the other service words it.

pub const QUERIES: &[facts::Query] = &[
    // By the id of the top-up that each was made for.
    (
        "payments",
        "select coalesce(metadata->>'top_up', id), amount from payment_intents
         where status = 'succeeded'",
    ),
];
