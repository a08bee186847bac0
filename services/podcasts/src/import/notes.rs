//! Turns show notes from HTML into plain text, which is what every description here is. Links keep their addresses.

use std::cell::RefCell;

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{BufferQueue, StartTag, Tag, Token, TokenSink, TokenSinkResult, Tokenizer};

use super::entities::unescape;

/// Notes with none of these are plain text already, in which `<live>` is a word and not a tag.
const MARKUP: [&str; 9] = ["</", "/>", "<br", "<p>", "<li>", "<hr", "<img ", "<a ", "<script"];
const PARAGRAPHS: [&str; 12] =
    ["p", "ul", "ol", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "blockquote", "table"];

pub fn plain_text(notes: &str) -> String {
    let lower_case = notes.to_ascii_lowercase();
    if !MARKUP.iter().any(|markup| lower_case.contains(markup)) {
        return unescape(notes);
    }
    let input = BufferQueue::default();
    input.push_back(notes.into());
    let tokenizer = Tokenizer::new(Sink::default(), Default::default());
    let _ = tokenizer.feed(&input);
    tokenizer.end();
    tokenizer.sink.0.take().text
}

#[derive(Default)]
struct Sink(RefCell<Page>);

#[derive(Default)]
struct Page {
    text: String,
    /// The address of the link that is open.
    link: Option<String>,
    in_script: bool,
}

impl TokenSink for Sink {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let mut page = self.0.borrow_mut();
        match token {
            Token::TagToken(tag) if matches!(&*tag.name, "script" | "style") => {
                page.in_script = tag.kind == StartTag && !tag.self_closing;
                if page.in_script {
                    return TokenSinkResult::RawData(RawKind::Rawtext);
                }
            }
            Token::TagToken(tag) => page.tag(&tag),
            Token::CharacterTokens(text) if !page.in_script => page.write(&text),
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

impl Page {
    fn tag(&mut self, tag: &Tag) {
        match (&*tag.name, tag.kind == StartTag) {
            ("a", true) => {
                let href = tag.attrs.iter().find(|attribute| &*attribute.name.local == "href");
                let href = href.map(|href| href.value.trim().to_owned());
                self.link =
                    href.filter(|href| ["http", "mailto:"].iter().any(|start| href.starts_with(start)));
            }
            ("a", false) => {
                if let Some(link) =
                    self.link.take().filter(|link| !self.text.trim_end_matches(' ').ends_with(link))
                {
                    self.write(&format!(" ({link})"));
                }
            }
            ("br", true) => self.break_lines(if self.text.ends_with('\n') { 2 } else { 1 }),
            ("li", true) => {
                self.break_lines(1);
                self.write("- ");
            }
            ("div" | "tr", _) => self.break_lines(1),
            ("td" | "th", _) => self.write(" "),
            (name, _) if PARAGRAPHS.contains(&name) => self.break_lines(2),
            _ => {}
        }
    }

    /// As in a browser, any run of white space is one space.
    fn write(&mut self, text: &str) {
        for char in text.chars() {
            if !char.is_ascii_whitespace() {
                self.text.push(char);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }

    fn break_lines(&mut self, count: usize) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        let present = self.text.len() - self.text.trim_end_matches('\n').len();
        self.text.push_str(&"\n".repeat(count.saturating_sub(present)));
    }
}
