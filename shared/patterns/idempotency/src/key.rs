//! Reads the `Idempotency-Key` header.

use std::str::FromStr;

use axum::http::HeaderMap;

use crate::Error;

/// The name that a client gave to a request, so that it can safely send it again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(String);

impl Key {
    /// The longest key, in characters. It leaves room for a prefix and a hash, and bounds the index.
    pub const MAX_LENGTH: usize = 255;

    /// Reads the request's one `Idempotency-Key` header. `"abc"` and `abc` are the same key.
    pub fn from_headers(headers: &HeaderMap) -> Result<Self, Error> {
        let mut values = headers.get_all("idempotency-key").iter();
        let value = values.next().ok_or(Error::Missing)?;
        if values.next().is_some() {
            return Err(Error::Malformed);
        }
        let text = value.to_str().map_err(|_| Error::Malformed)?;
        text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text).parse()
    }

    /// The key as text. Save it with work that ends later, and `parse` it then to store the outcome.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let fits = (1..=Self::MAX_LENGTH).contains(&text.len());
        let printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if fits && printable { Ok(Self(text.to_owned())) } else { Err(Error::Malformed) }
    }
}
