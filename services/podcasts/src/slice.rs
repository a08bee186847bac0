//! The data that this service took over from the monolith, and can hand back.
//!
//! Whatever writes these columns starts with `app.slice.begin()`, which fails while the monolith owns them.

use handover::{Definition, Table};

pub const PODCASTS: Definition = Definition {
    name: "podcasts",
    first_owner: true,
    tables: &[
        Table {
            kind: "show",
            name: "shows",
            to_record: "id, version, author_id, title, description, price, created_at, deleted",
            to_row: "*",
        },
        Table {
            kind: "episode",
            name: "episodes",
            to_record: "id, version, show_id, guid, title, description, premium, published_at,
                        duration_seconds, audio_url, deleted",
            to_row: "*",
        },
    ],
    // Otherwise the next owner's events could overtake a show's earlier ones.
    unfinished: Some("select from outbox where topic = 'pymusic.episodes'"),
};
