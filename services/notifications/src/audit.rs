//! What this service tells `pymusic audit`. The checks in `tools/audit` ask for each query by its name, and
//! compare the facts as text, so a fact must be worded as the other service words it.

pub const QUERIES: &[facts::Query] = &[
    (
        "doubled-notifications",
        "select subject_id, format('%s `%s` notifications for %s', count(*), kind, user_id)
         from notifications group by subject_id, kind, user_id having count(*) > 1",
    ),
    ("order-notifications", "select subject_id, kind from notifications where kind like 'order%'"),
    ("users", "select id, format('%L <%s>', name, email) from users"),
    (
        "unsent-notifications",
        "select subject_id, 'has yet to reach all followers' from fan_outs
         union all select id, 'has yet to be mailed' from mails where send_at is not null",
    ),
    (
        "failed-mails",
        "select id, 'given up, and neither sent again nor discarded' from mails where send_at is null",
    ),
];
