//! A show's feed for podcast apps: RSS 2.0, with the tags that Apple requires.

use std::time::Duration;

use anyhow::Context;
use axum::extract::State;
use axum::http::request::Parts;
use axum::response::Response;
use breaker::Bulkhead;
use chrono::{DateTime, Utc};
use media::File;
use rss::extension::atom::{AtomExtension, Link};
use rss::extension::itunes::{ITunesCategory, ITunesChannelExtension, ITunesItemExtension};
use rss::{Channel, Enclosure, Guid, Item};
use runtime::{Path, Result};
use settings::PublicUrl;
use sqlx::FromRow;
use tokio::task::spawn_blocking;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;
use crate::listings::{self, Listing};
use crate::shows::{self, Show};

/// The most that a feed lists, and that an import takes: over fifty years of a daily show.
pub const MAX_EPISODES: usize = 20_000;
const RSS: &str = "application/rss+xml; charset=utf-8";
/// A long feed takes tens of megabytes to write, so further requests wait for a permit.
static WRITERS: Bulkhead = Bulkhead::new("requests for feeds", 4, Duration::from_secs(3));

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_feed))
}

#[derive(FromRow)]
struct Entry {
    guid: String,
    title: String,
    description: String,
    published_at: Option<DateTime<Utc>>,
    duration_seconds: Option<i32>,
    audio_url: String,
    content_type: String,
    length: i64,
}

/// The feed to give to a podcast app. It lists the free episodes that have audio.
#[utoipa::path(
    get, path = "/shows/{id}/feed.xml", security(()),
    responses((status = 200, body = String, content_type = "application/rss+xml"))
)]
async fn get_feed(State(app): State<App>, Path(id): Path<Uuid>, request: Parts) -> Result<Response> {
    let show = shows::find(&app.db, id).await?;
    let listing = listings::find(&app.db, id).await?.unwrap_or_default();
    let cover = app.media.find(id).await?;
    let _permit = WRITERS.enter().await?;
    let entries: Vec<Entry> = sqlx::query_as(
        "select guid, title, description, published_at, episodes.duration_seconds, audio_url,
                coalesce(ours.content_type, theirs.content_type, 'audio/mpeg') as content_type,
                coalesce(ours.length, theirs.length, 0) as length
         from episodes
         left join media_files ours on ours.owner_id = id
         left join imported_episodes theirs on theirs.episode_id = id
         where episodes.show_id = $1 and not deleted and not premium and audio_url is not null
         order by coalesce(published_at, 'epoch') desc, id desc limit $2",
    )
    .bind(id)
    .bind(MAX_EPISODES as i64)
    .fetch_all(&app.db)
    .await?;

    let write = move || {
        let items = entries.into_iter().map(|entry| item(entry, &app.public_url)).collect();
        let xml = Channel { items, ..channel(show, listing, cover, &app.public_url) }.to_string();
        xml.replace(is_illegal_in_xml, "")
    };
    let xml = spawn_blocking(write).await.context("cannot write a feed")?;
    media::serve_bytes(xml.into(), RSS, &request).await
}

fn channel(show: Show, listing: Listing, cover: Option<File>, public_url: &PublicUrl) -> Channel {
    let address =
        public_url.absolute(&system::service("podcasts").public_path(&format!("/shows/{}", show.id)));
    // Apps fetch a cover again only when its address changes.
    let uploaded = cover.and_then(|file| {
        Some(format!("{address}/cover/{}.{}", file.key.simple(), media::extension(&file.content_type)?))
    });
    let itunes = ITunesChannelExtension {
        author: Some(listing.author.unwrap_or(show.title.clone())),
        image: Some(uploaded.or(listing.cover_url).unwrap_or(format!("{address}/cover/default.png"))),
        categories: vec![ITunesCategory { text: listing.category, subcategory: None }],
        explicit: Some(listing.explicit.to_string()),
        ..Default::default()
    };
    let itself = Link {
        href: format!("{address}/feed.xml"),
        rel: "self".into(),
        mime_type: Some("application/rss+xml".into()),
        ..Default::default()
    };
    Channel {
        // Apple refuses an empty description.
        description: if show.description.is_empty() { show.title.clone() } else { show.description },
        title: show.title,
        link: public_url.absolute("/"),
        language: Some(listing.language),
        itunes_ext: Some(itunes),
        atom_ext: Some(AtomExtension { links: vec![itself] }),
        ..Default::default()
    }
}

fn item(entry: Entry, public_url: &PublicUrl) -> Item {
    let url = match media::extension(&entry.content_type) {
        Some(extension) if entry.audio_url.starts_with('/') => {
            format!("{}/episode.{extension}", entry.audio_url)
        }
        _ => entry.audio_url,
    };
    let enclosure = Enclosure {
        url: public_url.absolute(&url),
        length: entry.length.to_string(),
        mime_type: entry.content_type,
    };
    let duration = entry.duration_seconds.map(|seconds| seconds.to_string());
    Item {
        guid: Some(Guid { value: entry.guid, permalink: false }),
        title: Some(entry.title),
        description: Some(entry.description).filter(|text| !text.is_empty()),
        pub_date: entry.published_at.map(|time| time.format("%a, %d %b %Y %H:%M:%S +0000").to_string()),
        enclosure: Some(enclosure),
        itunes_ext: Some(ITunesItemExtension { duration, ..Default::default() }),
        ..Default::default()
    }
}

/// XML forbids these characters even when escaped, and one of them makes a strict parser refuse the whole feed.
pub fn is_illegal_in_xml(char: char) -> bool {
    (char.is_control() && !matches!(char, '\n' | '\r' | '\t')) || matches!(char, '\u{FFFE}' | '\u{FFFF}')
}
