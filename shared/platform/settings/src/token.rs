//! A secret that a caller must show.

use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;

const MIN_LENGTH: usize = 16;

/// It has no `Debug` or `Display`, so it cannot end up in a log.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Compares in constant time, so that the time of a refusal does not show how much of a guess was right.
    pub fn matches(&self, shown: &[u8]) -> bool {
        verify_slices_are_equal(shown, self.0.as_bytes()).is_ok()
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() < MIN_LENGTH || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("a token needs at least {MIN_LENGTH} ASCII characters, with no spaces"));
        }
        Ok(Self(text.into()))
    }
}
