//! Search in any script, whatever the database's locale.
//!
//! A track is indexed under every tail of every word: "night", "ight", "ght"… A query asks for terms that start
//! with its words, and so finds any part of a word. Chinese and Thai, which have no spaces, need that.

use std::cmp::Reverse;
use std::time::Duration;

use breaker::Bulkhead;
use runtime::{Error, List, Page, Result};
use sqlx::{AssertSqlSafe, PgPool};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::{COLUMNS, Track, position};

/// Terms are cut to this length, so that a very long word cannot fill the index.
const TERM_CHARS: usize = 24;
const MAX_QUERY_CHARS: usize = 300;
/// A lone Latin letter starts a term of most tracks, so looking it up would read much of the index.
const TELLING_BYTES: usize = 2;
/// Words that meet in none of this many tracks would take a long walk by date to fill a page.
const SAMPLE: i64 = 2000;
/// Common words that seldom meet cost a read of all their index entries. This leaves most of the pool to other routes.
static SEARCHES: Bulkhead = Bulkhead::new("searches", 4, Duration::from_secs(3));

pub async fn find(db: &PgPool, query: &str, page: Page) -> Result<List<Track>> {
    if query.chars().count() > MAX_QUERY_CHARS {
        return Err(Error::Invalid(format!("`q` must have {MAX_QUERY_CHARS} characters at most.")));
    }
    let mut words = words(query);
    words.sort_by_key(|word| Reverse(word.len()));
    let telling = words.partition_point(|word| word.len() >= TELLING_BYTES);
    let (looked_up, checked) = words.split_at(telling.max(1).min(words.len()));

    let _permit = SEARCHES.enter().await?;
    // The planner takes two common words to meet often, and if they do not, it walks the whole catalogue by date.
    // `offset 0` makes it find the matches first, and sort them afterwards.
    let fence = if looked_up.len() > 1 && !meet_lately(db, looked_up).await? { "offset 0" } else { "" };
    // `is not false` keeps lone letters away from the index, and passes if there are none.
    let sql = format!(
        "select * from (
             select {COLUMNS} from catalogue.tracks
             where search_terms @@ $1::tsquery and (search_terms @@ $2::tsquery) is not false {fence}) found
         where (published_at, id) < ($3, $4) order by published_at desc, id desc limit $5"
    );
    // A rare word is best found by the terms' index, and a common one by date, so no one plan suits all.
    let tracks = sqlx::query_as(AssertSqlSafe(sql)).persistent(false);
    Ok(page.fetch(db, tracks.bind(all_of(looked_up)).bind(all_of(checked)), position).await?)
}

/// Whether one of the newest tracks has all these words.
async fn meet_lately(db: &PgPool, words: &[String]) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar(
        "select exists (
             select from (select search_terms from catalogue.tracks order by published_at desc limit $2) newest
             where search_terms @@ $1::tsquery)",
    );
    query.persistent(false).bind(all_of(words)).bind(SAMPLE).fetch_one(db).await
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

/// The text of the `tsquery` for these words, if there are any.
fn all_of(words: &[String]) -> Option<String> {
    let prefixes: Vec<String> = words.iter().map(|word| format!("{}:*", term(word))).collect();
    (!prefixes.is_empty()).then(|| prefixes.join(" & "))
}

fn term(word: &str) -> String {
    format!("'{}'", word.chars().take(TERM_CHARS).collect::<String>())
}
