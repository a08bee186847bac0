//! Settings come from environment variables, or from the file that `NAME_FILE` names.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, anyhow};
use contracts::Currency;
use reqwest::Url;

/// A setting that the service cannot start without.
pub fn required<T: FromStr<Err: Display>>(name: &str) -> anyhow::Result<T> {
    optional(name)?.with_context(|| format!("{name} is not set"))
}

/// A setting that may be absent. An empty one counts as absent.
pub fn optional<T: FromStr<Err: Display>>(name: &str) -> anyhow::Result<Option<T>> {
    let text = match env::var(format!("{name}_FILE")) {
        Ok(path) => fs::read_to_string(&path).with_context(|| format!("{name}_FILE: cannot read {path}"))?,
        Err(_) => env::var(name).unwrap_or_default(),
    };
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    // The message leaves the value out, since it may be a secret.
    text.map(|text| text.parse().map_err(|error| anyhow!("{name} is not valid: {error}"))).transpose()
}

/// The addresses of a service's replicas, separated by commas.
pub fn urls(name: &str) -> anyhow::Result<Vec<Url>> {
    let parse =
        |url: &str| Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let urls: Option<_> = required::<String>(name)?.split(',').map(parse).collect();
    urls.with_context(|| format!("{name} must list http:// or https:// addresses, separated by commas"))
}

/// The one currency of all amounts.
pub fn currency() -> anyhow::Result<Currency> {
    Ok(optional("PYMUSIC_CURRENCY")?.unwrap_or_default())
}

/// The gateway's address as clients see it, for links.
#[derive(Clone, Debug)]
pub struct PublicUrl(Arc<str>);

impl PublicUrl {
    pub fn from_env() -> anyhow::Result<Self> {
        let url: Url = required("PYMUSIC_PUBLIC_URL")?;
        Ok(Self(url.as_str().trim_end_matches('/').into()))
    }

    /// Makes one of our own paths absolute. A link to somewhere else stays as it is.
    pub fn absolute(&self, link: &str) -> String {
        if link.starts_with('/') { format!("{}{link}", self.0) } else { link.to_owned() }
    }
}
