//! A secret that a caller must show.

use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Request};

use crate::{Error, Result};

const MIN_LENGTH: usize = 16;
/// The gateway fetches this itself, with no token.
const KEYS: &str = "/.well-known/jwks.json";

/// It has no `Debug` or `Display`, so it cannot end up in a log.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Refuses a request that has not come through the gateway.
    pub fn admit_gateway<B>(&self, request: &Request<B>) -> Result<()> {
        let shown = request.headers().get(server::headers::GATEWAY_TOKEN).map(|value| value.as_bytes());
        if !self.matches(shown) && request.uri().path() != KEYS {
            return Err(Error::Unauthorized("Call this service through the gateway.".into()));
        }
        Ok(())
    }

    /// Whether the request has this token as `Authorization: Bearer`.
    pub fn is_bearer_in(&self, headers: &HeaderMap) -> bool {
        self.matches(headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer ")))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    fn matches(&self, shown: Option<&[u8]>) -> bool {
        shown.is_some_and(|shown| verify_slices_are_equal(shown, self.0.as_bytes()).is_ok())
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
