//! Shows and episodes, which the monolith calls podcasts and items.

mod episodes;
mod shows;

use axum::Router;
use axum::routing::get;
use handover::{Definition, Table};

use super::Old;
use crate::App;

pub const SLICE: Definition = Definition {
    name: "podcasts",
    first_owner: false,
    tables: &[
        Table {
            kind: "show",
            name: "legacy.podcast",
            to_record: shows::AS_SHOW,
            to_row: "id, version, author_id as user_id, title as name, description as about,
                     nullif(price, 0) as fee, created_at as added_at,
                     case when deleted then 'removed' else 'live' end as state",
        },
        Table {
            kind: "episode",
            name: "legacy.podcast_item",
            to_record: episodes::AS_EPISODE,
            to_row:
                "id, version, show_id as podcast_id, guid as feed_guid, title as name, description as notes,
                     case when premium then 'paid' else 'free' end as access, published_at as aired_at,
                     duration_seconds * 1000::bigint as length_ms, audio_url as file,
                     case when deleted then 'removed' else 'live' end as state",
        },
    ],
    // A hand-over waits until our outbox has sent these events. Otherwise podcasts could announce a show's new episode
    // before we have announced its last one.
    unfinished: Some("select from outbox where topic = 'pymusic.episodes'"),
};

pub fn routes(old: Old) -> Router<App> {
    Router::new()
        .route("/shows", get(shows::list).post(shows::add))
        .route("/shows/{id}", get(shows::read).patch(shows::change).delete(shows::remove))
        .route("/shows/{id}/episodes", get(episodes::list).post(episodes::add))
        .route("/episodes/{id}", get(episodes::read).patch(episodes::change).delete(episodes::remove))
        .with_state(old)
}
