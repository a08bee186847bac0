//! What a feed says about a show and its episodes, made to fit our limits.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use contracts::operations::Skipped;
use contracts::{Description, Title};
use url::Url;
use uuid::Uuid;

use super::xml::{Enclosure, Fields, NOTES};
use super::{notes, times};
use crate::feed::is_illegal_in_xml;
use crate::listings::{self, Listing};

/// The longest link or guid. Browsers and podcast apps stop at about this length too.
const MAX_LINK_BYTES: usize = 2048;
/// How much HTML is read for one description: more than could fit once its tags are gone.
const MAX_NOTES_BYTES: usize = 10 * Description::MAX_CHARS;
const AUDIO_TYPES: [(&str, &str); 9] = [
    ("mp3", "audio/mpeg"),
    ("m4a", "audio/x-m4a"),
    ("m4b", "audio/x-m4a"),
    ("aac", "audio/aac"),
    ("ogg", "audio/ogg"),
    ("oga", "audio/ogg"),
    ("opus", "audio/ogg"),
    ("wav", "audio/wav"),
    ("flac", "audio/flac"),
];
const NOT_AUDIO: [&str; 10] = ["jpg", "jpeg", "png", "gif", "webp", "pdf", "zip", "mp4", "m4v", "mov"];

pub struct Source {
    pub title: String,
    pub description: String,
    pub listing: Listing,
    pub episodes: Vec<Episode>,
    pub skipped: Vec<Skipped>,
}

pub struct Episode {
    pub guid: String,
    pub title: String,
    pub description: String,
    pub published_at: Option<DateTime<Utc>>,
    pub duration_seconds: Option<i32>,
    pub url: String,
    pub content_type: String,
    pub length: i64,
}

impl Source {
    pub fn new(channel: Fields) -> Self {
        let (mut episodes, mut skipped, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let site = Url::parse(channel.first(&["link"])).ok();
        for (index, item) in channel.items.iter().enumerate() {
            let reason = match episode(item, site.as_ref()) {
                Ok(episode) if seen.insert((episode.guid.clone(), episode.url.clone())) => {
                    episodes.push(episode);
                    continue;
                }
                Ok(_) => "It repeats an earlier item, with the same guid and audio.",
                Err(reason) => reason,
            };
            skipped.push(Skipped { item: index + 1, title: title(item), reason: reason.into() });
        }
        let listing = listing(&channel, site.as_ref());
        Self { title: title(&channel), description: description(&channel), listing, episodes, skipped }
    }
}

fn listing(channel: &Fields, site: Option<&Url>) -> Listing {
    let default = Listing::default();
    let name = |element| Some(one_line(channel.first(&[element]))).filter(|name| !name.is_empty());
    let explicit = channel.first(&["itunes:explicit"]).to_ascii_lowercase();
    Listing {
        author: name("itunes:author"),
        language: listings::language_code(channel.first(&["language"])).unwrap_or(default.language),
        category: name("itunes:category").unwrap_or(default.category),
        explicit: matches!(&*explicit, "true" | "yes" | "explicit"),
        cover_url: web_address(channel.first(&["itunes:image", "image"]), site).map(String::from),
    }
}

fn episode(item: &Fields, site: Option<&Url>) -> Result<Episode, &'static str> {
    let audio: Vec<_> = item.enclosures.iter().filter_map(|file| Some((file, audio_type(file)?))).collect();
    if audio.is_empty() {
        return Err("It has no audio.");
    }
    let linked =
        audio.into_iter().filter_map(|(file, kind)| Some((web_address(&file.url, site)?, file, kind)));
    let (url, file, content_type) = linked
        .min_by_key(|(_, _, kind)| kind.is_empty())
        .ok_or("Its audio has no http or https address of up to 2,048 characters.")?;
    // With no guid, the audio's address identifies the item. It is hashed, so a guid cannot leak a premium link.
    let guid = match item.first(&["guid"]) {
        "" => Uuid::new_v5(&Uuid::NAMESPACE_URL, url.as_str().as_bytes()).to_string(),
        given => given.to_owned(),
    };
    if guid.len() > MAX_LINK_BYTES {
        return Err("Its guid is longer than 2,048 characters.");
    }
    Ok(Episode {
        guid,
        title: Some(title(item)).filter(|title| !title.is_empty()).unwrap_or("Untitled episode".into()),
        description: description(item),
        published_at: times::date(item.first(&["pubdate", "dc:date"])),
        duration_seconds: times::duration_seconds(item.first(&["itunes:duration"])),
        url: url.into(),
        content_type: if content_type.is_empty() { "audio/mpeg".into() } else { content_type },
        length: file.length.parse().unwrap_or(0).max(0),
    })
}

/// `None` for a file that is not audio, and "" for one that gives no hint either way.
fn audio_type(file: &Enclosure) -> Option<String> {
    let declared = one_line(&file.content_type).to_ascii_lowercase();
    let path = file.url.split(['?', '#']).next()?;
    let extension = path.rsplit('.').next()?.to_ascii_lowercase();
    let by_name = AUDIO_TYPES.iter().find(|(known, _)| *known == extension).map(|(_, kind)| kind.to_string());
    let is_vague = declared.is_empty() || declared.ends_with("/octet-stream");
    let unknown = (is_vague && !NOT_AUDIO.contains(&&*extension)).then(String::new);
    declared.starts_with("audio/").then_some(declared).or(by_name).or(unknown)
}

/// Always absolute, because a stored link that starts with `/` means audio of our own.
fn web_address(link: &str, site: Option<&Url>) -> Option<Url> {
    let url = Url::options().base_url(site.filter(|_| link.starts_with('/'))).parse(link).ok()?;
    (matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_LINK_BYTES).then_some(url)
}

fn title(fields: &Fields) -> String {
    one_line(fields.first(&["title", "itunes:title"]))
}

fn description(fields: &Fields) -> String {
    let html = fields.first(&NOTES);
    let text = notes::plain_text(&html[..html.floor_char_boundary(MAX_NOTES_BYTES)]);
    cut(&text.replace(is_illegal_in_xml, ""), Description::MAX_CHARS)
}

fn one_line(text: &str) -> String {
    let lines: Vec<_> =
        text.lines().map(str::trim).filter(|line| !line.is_empty()).take(Title::MAX_CHARS).collect();
    cut(&lines.join(" "), Title::MAX_CHARS)
}

fn cut(text: &str, chars: usize) -> String {
    let text = text.trim();
    text.char_indices().nth(chars).map_or(text, |(end, _)| text[..end].trim_end()).to_owned()
}
