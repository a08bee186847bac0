//! What this service tells `pymusic audit`. The checks in `tools/audit` ask for each query by its name, and
//! compare the facts as text, so a fact must be worded as the other service words it.

pub const QUERIES: &[facts::Query] = &[
    (
        "miscounted-editions",
        "select releases.id, format('%s of %s copies are left after %s sales', copies_left, copies, count(orders))
         from releases left join orders on release_id = releases.id and status = 'completed'
         where copies is not null group by releases.id having copies - copies_left <> count(orders)",
    ),
    (
        "sales",
        "select id, release_id || ' for ' || buyer_id from orders where status = 'completed'",
    ),
    (
        "paid-sales",
        "select id, price || ' paid by ' || buyer_id from orders
         where status = 'completed' and price > 0",
    ),
    (
        "sales-by-artist",
        "select artist_id, count(*) || ' copies' from orders join releases on releases.id = release_id
         where status = 'completed' group by 1",
    ),
    (
        "counted-sales-by-artist",
        "select artist_id, sum(copies_sold) || ' copies'
         from stats_by_day join stats_generations on number = generation
         where live_at is not null and retired_at is null group by 1 having sum(copies_sold) <> 0",
    ),
    (
        "ended-orders",
        "select id, 'order_' || status from orders where status <> 'pending'",
    ),
    (
        "plays-by-track",
        "select track_id, plays || ' plays'
         from stats_by_track join stats_generations on number = generation
         where live_at is not null and retired_at is null",
    ),
    (
        "plays-by-artist",
        "select artist_id, sum(plays) || ' plays'
         from stats_by_day join stats_generations on number = generation
         where live_at is not null and retired_at is null group by 1 having sum(plays) <> 0",
    ),
    (
        "tracks",
        "select tracks.id, format('%L (%s s) on %L (%s) by artist %s',
                 tracks.title, duration_seconds, releases.title, release_id, artist_id)
         from tracks join releases on releases.id = release_id",
    ),
    // Empty while the monolith owns the artists, because this copy may then be behind.
    (
        "artists",
        "select id, format('%L with payee %s', name, owner_id) from artists
         where id in (select artist_id from releases)
           and (select owned from handover_slices where name = 'musician')",
    ),
    (
        "pending-orders",
        "select id, status from orders where status = 'pending'",
    ),
];
