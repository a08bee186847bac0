//! Reads an RSS document into the raw fields of its channel and its items.
//!
//! It forgives what podcast apps forgive: a bare `&`, HTML's entities, and a misspelt iTunes namespace. Broken
//! structure is refused, because any guess could join two episodes or lose one. It expands no DTD.

use std::borrow::Cow;
use std::collections::HashMap;

use encoding_rs::UTF_8;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::entities::unescape;
use crate::feed::{MAX_EPISODES, is_illegal_in_xml};

const ENDS_EARLY: &str = "The document ends early. Download the feed again.";
/// The elements that hold show notes. Markup inside them is kept, for `notes` to read.
pub const NOTES: [&str; 3] = ["content:encoded", "description", "itunes:summary"];
#[rustfmt::skip]
const TEXTS: [&str; 11] = [
    "title", "link", "guid", "pubdate", "dc:date", "language", "url",
    "itunes:title", "itunes:author", "itunes:duration", "itunes:explicit",
];
/// An item offers its audio in a few qualities at most.
const MAX_ENCLOSURES: usize = 16;
/// Far past any real feed. The parser remembers each open element, so this bounds its memory.
const MAX_DEPTH: usize = 1000;
/// The parser's message quotes the document, whose names can be of any length.
const MAX_CAUSE_CHARS: usize = 200;

/// What was found in a channel or an item.
#[derive(Default)]
pub struct Fields {
    texts: HashMap<String, String>,
    pub enclosures: Vec<Enclosure>,
    pub items: Vec<Fields>,
}

pub struct Enclosure {
    pub url: String,
    pub content_type: String,
    pub length: String,
}

impl Fields {
    /// The first of these elements that is there and not blank, or "".
    pub fn first(&self, names: &[&str]) -> &str {
        names.iter().find_map(|name| self.texts.get(*name)).map_or("", String::as_str)
    }
}

/// Returns the channel, or an error message for the client.
pub fn read(bytes: &[u8]) -> Result<Fields, String> {
    let text = decode(bytes)?;
    let mut reader = Reader::from_str(&text);
    reader.config_mut().allow_dangling_amp = true;
    reader.config_mut().expand_empty_elements = true;
    Document { reader, text: &text, itunes_prefix: None, depth: 0 }.channel()
}

/// Takes the encoding from the byte-order mark, or else from the XML declaration. It never guesses.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let declared = match Reader::from_reader(bytes.trim_ascii_start()).read_event() {
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        Ok(Event::Decl(declaration)) => declaration.encoder().map(|encoding| encoding.output_encoding()),
        _ => None,
    };
    match declared.unwrap_or(UTF_8).decode(bytes) {
        (text, _, false) => Ok(text),
        (_, encoding, true) => Err(format!(
            "The file is not {} text. Save the feed as UTF-8, or name its encoding in its XML declaration.",
            encoding.name()
        )),
    }
}

struct Document<'a> {
    reader: Reader<&'a [u8]>,
    text: &'a str,
    /// What this document calls the iTunes namespace, with the colon.
    itunes_prefix: Option<String>,
    /// How many elements are open.
    depth: usize,
}

impl<'a> Document<'a> {
    fn channel(mut self) -> Result<Fields, String> {
        let not_a_feed = "This is not an RSS feed: it does not begin with an <rss> element.";
        let root = self.child().ok().flatten().ok_or(not_a_feed)?;
        match &*self.name(&root) {
            "rss" => {}
            "html" | "head" | "body" => {
                return Err("This is a web page, not a feed. Look for its RSS link.".into());
            }
            "feed" => return Err("This is an Atom feed. Podcasts are imported from RSS.".into()),
            _ => return Err(not_a_feed.into()),
        }
        self.itunes_prefix = root.html_attributes().flatten().find_map(|attribute| {
            let prefix = lower_case(attribute.key.as_ref().strip_prefix(b"xmlns:")?);
            lower_case(&attribute.value).contains("itunes.com/dtds/podcast").then_some(prefix + ":")
        });

        let mut channel = None;
        while let Some(element) = self.child()? {
            match &*self.name(&element) {
                "channel" if channel.is_none() => channel = Some(self.fields("channel")?),
                "channel" | "item" => return Err(self.at_line("episodes must all be in one <channel>")),
                _ => self.skip()?,
            }
        }
        channel.ok_or("The feed has no <channel>.".into())
    }

    fn fields(&mut self, parent: &str) -> Result<Fields, String> {
        let mut fields = Fields::default();
        while let Some(element) = self.child()? {
            let name = self.name(&element);
            let text = match (parent, &*name) {
                ("channel", "item") if fields.items.len() == MAX_EPISODES => {
                    return Err(format!("The feed has more than {MAX_EPISODES} items."));
                }
                ("channel", "item") => {
                    fields.items.push(self.fields("item")?);
                    continue;
                }
                ("channel", "image") => self.fields("image")?.first(&["url"]).to_owned(),
                (_, "item") => return Err(self.at_line("an <item> is not directly inside the <channel>")),
                (_, "enclosure" | "media:content") if fields.enclosures.len() < MAX_ENCLOSURES => {
                    let [url, content_type, length] =
                        ["url", "type", "length"].map(|key| attribute(&element, key));
                    fields.enclosures.push(Enclosure { url, content_type, length });
                    self.skip()?;
                    continue;
                }
                (_, "itunes:image") => self.skip().map(|()| attribute(&element, "href"))?,
                (_, "itunes:category") => self.skip().map(|()| attribute(&element, "text"))?,
                (_, name) if NOTES.contains(&name) => self.content(true)?,
                (_, name) if TEXTS.contains(&name) => self.content(false)?,
                _ => self.skip().map(|()| String::new())?,
            };
            let text = text.replace(is_illegal_in_xml, "");
            if !text.trim().is_empty() {
                fields.texts.entry(name).or_insert_with(|| text.trim().to_owned());
            }
        }
        Ok(fields)
    }

    /// The next element inside the current one, or `None` at its end.
    fn child(&mut self) -> Result<Option<BytesStart<'a>>, String> {
        loop {
            match self.event()? {
                Event::Start(element) => return Ok(Some(element)),
                Event::End(_) => return Ok(None),
                _ => {}
            }
        }
    }

    /// All the text up to the current element's end, that of inner elements too.
    fn content(&mut self, keep_tags: bool) -> Result<String, String> {
        let (mut content, depth) = (String::new(), self.depth);
        loop {
            let event = self.event()?;
            let raw = String::from_utf8_lossy(&event);
            match event {
                Event::End(_) if self.depth < depth => return Ok(content.replace("\r\n", "\n")),
                Event::Start(_) if keep_tags => content.extend(["<", &raw, ">"]),
                Event::End(_) if keep_tags => content.extend(["</", &raw, ">"]),
                Event::Text(_) | Event::CData(_) => content.push_str(&raw),
                Event::GeneralRef(_) => content.push_str(&unescape(&format!("&{raw};"))),
                _ => {}
            }
        }
    }

    /// Reads to the current element's end.
    fn skip(&mut self) -> Result<(), String> {
        let depth = self.depth;
        while self.depth >= depth {
            self.event()?;
        }
        Ok(())
    }

    fn event(&mut self) -> Result<Event<'a>, String> {
        let event = self.reader.read_event().map_err(|error| self.explain(error))?;
        match event {
            Event::Eof => return Err(ENDS_EARLY.into()),
            Event::Start(_) if self.depth == MAX_DEPTH => {
                return Err(self.at_line(&format!("elements are nested more than {MAX_DEPTH} deep")));
            }
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Ok(event)
    }

    fn name(&self, element: &BytesStart) -> String {
        let name = lower_case(element.name().as_ref());
        let local = self.itunes_prefix.as_ref().and_then(|prefix| name.strip_prefix(prefix));
        local.map(|local| format!("itunes:{local}")).unwrap_or(name)
    }

    fn explain(&self, error: quick_xml::Error) -> String {
        if !self.text.contains("</rss>") {
            return ENDS_EARLY.into();
        }
        self.at_line(&error.to_string().chars().take(MAX_CAUSE_CHARS).collect::<String>())
    }

    fn at_line(&self, cause: &str) -> String {
        let read = self.text.bytes().take(self.reader.buffer_position() as usize);
        format!("The feed is broken at line {}: {cause}.", 1 + read.filter(|byte| *byte == b'\n').count())
    }
}

fn attribute(element: &BytesStart, name: &str) -> String {
    let mut attributes = element.html_attributes();
    let found = attributes.with_checks(false).flatten().find(|found| lower_case(found.key.as_ref()) == name);
    let value = found.map(|found| unescape(&String::from_utf8_lossy(&found.value))).unwrap_or_default();
    value.trim().replace(is_illegal_in_xml, "")
}

fn lower_case(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).to_ascii_lowercase()
}
