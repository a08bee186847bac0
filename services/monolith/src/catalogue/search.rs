//! Search in any script, whatever the database's locale.
//!
//! A track is indexed under every tail of every word: "night", "ight", "ght"… A query asks for terms that start
//! with its words, and so finds any part of a word. Chinese and Thai, which have no spaces, need that.

use runtime::{Error, Page, Result};
use sqlx::PgPool;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::Track;

/// Terms are cut to this length, so that a very long word cannot fill the index.
const TERM_CHARS: usize = 24;
const MAX_QUERY_CHARS: usize = 300;

pub async fn find(db: &PgPool, query: &str, page: Page) -> Result<Vec<Track>> {
    if query.chars().count() > MAX_QUERY_CHARS {
        return Err(Error::Invalid(format!("`q` must have {MAX_QUERY_CHARS} characters at most.")));
    }
    let prefixes: Vec<String> = words(query).iter().map(|word| format!("{}:*", term(word))).collect();
    Ok(sqlx::query_as(
        "select * from catalogue.tracks where search_terms @@ $1::tsquery and (published_at, id) < ($2, $3)
         order by published_at desc, id desc limit $4",
    )
    // A rare word is best found by the terms' index, and a common one by date, so no one plan suits all.
    .persistent(false)
    .bind(prefixes.join(" & "))
    .bind(page.time)
    .bind(page.id)
    .bind(page.rows())
    .fetch_all(db)
    .await?)
}

/// The text of the `tsvector` for these names.
pub fn terms(names: &[&str]) -> String {
    let words = words(&names.join(" "));
    let tails = words.iter().flat_map(|word| word.char_indices().map(|(start, _)| term(&word[start..])));
    tails.collect::<Vec<_>>().join(" ")
}

/// Words without case or accents. None holds ASCII punctuation, so none can break out of its quotes.
fn words(text: &str) -> Vec<String> {
    let plain = text.nfkd().filter(|&char| !is_combining_mark(char));
    // By way of upper case, so that "ß" matches "ss" and the Greek final sigma matches the other.
    let folded: String = plain.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect();
    let is_gap =
        |char: char| char.is_whitespace() || char.is_control() || char.is_ascii_punctuation() || char == '’';
    folded.split(is_gap).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn term(word: &str) -> String {
    format!("'{}'", word.chars().take(TERM_CHARS).collect::<String>())
}
