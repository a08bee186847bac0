//! References such as `&mdash;`. XML defines five of them, and feeds use all of HTML's.

use html5ever::data::{C1_REPLACEMENTS, NAMED_ENTITIES};
use quick_xml::events::BytesRef;

/// Longer than any entity's name, so that the search for its `;` is short.
const LONGEST_ENTITY: usize = 40;

/// Resolves numeric references and HTML's named ones. Any other `&` stands for itself.
pub fn unescape(raw: &str) -> String {
    let mut pieces = raw.split('&');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.bytes().take(LONGEST_ENTITY).position(|byte| byte == b';');
        match end.and_then(|end| Some((entity(&piece[..=end])?, &piece[end + 1..]))) {
            Some((meaning, rest)) => text.extend([&meaning, rest]),
            None => text.extend(["&", piece]),
        }
    }
    text
}

/// Takes a reference without its `&`, such as `mdash;`.
fn entity(reference: &str) -> Option<String> {
    if let Some(&(first, second)) = NAMED_ENTITIES.get(reference) {
        return [first, second].into_iter().filter(|code| *code != 0).map(char::from_u32).collect();
    }
    let char = BytesRef::new(reference.strip_suffix(';')?).resolve_char_ref().ok()??;
    // As in HTML, `&#146;` and its neighbours stand for the characters of Windows-1252.
    let on_windows = (char as usize).checked_sub(0x80).and_then(|index| *C1_REPLACEMENTS.get(index)?);
    Some(on_windows.unwrap_or(char).into())
}
