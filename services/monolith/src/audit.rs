//! What this service tells `pymusic audit`. The checks in `tools/audit` ask for each query by its name, and
//! compare the facts as text, so a fact must be worded as the other service words it.

pub const QUERIES: &[facts::Query] = &[
    (
        "grants",
        "select order_id, release_id || ' for ' || user_id from library.grants
         where outcome = 'granted'",
    ),
    ("plays-by-track", "select track_id, count(*) || ' plays' from history.plays group by 1"),
    (
        "plays-by-artist",
        "select artist_id, count(*) || ' plays'
         from history.plays join catalogue.tracks on tracks.id = track_id group by 1",
    ),
    (
        "plays-by-payee",
        "select payee_id, count(*) || ' plays'
         from history.plays join catalogue.tracks on tracks.id = track_id group by 1",
    ),
    (
        "tracks",
        "select id, format('%L (%s s) on %L (%s) by artist %s',
                 title, duration_seconds, release_title, release_id, artist_id)
         from catalogue.tracks",
    ),
    // Compared with musician's artists, so it is empty while the monolith owns them.
    (
        "catalogue-artists",
        "select distinct artist_id, format('%L with payee %s', artist_name, payee_id)
         from catalogue.tracks
         where not (select owned from handover_slices where name = 'musician')",
    ),
    // While the monolith owns the artists, the catalogue must match its own table.
    (
        "stale-artists",
        "select distinct artist_id, format('%L with payee %s, but the catalogue has %L with payee %s',
                                           profile->>'name', user_id, artist_name, payee_id)
         from catalogue.tracks left join legacy.artist_page on artist_page.id = artist_id
         where (profile->>'name', user_id) is distinct from (artist_name, payee_id)
           and (select owned from handover_slices where name = 'musician')",
    ),
    ("users", "select id, format('%L <%s>', name, email) from accounts.users"),
];
