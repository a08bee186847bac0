//! Settings that are web addresses.

use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use url::Url;

/// An `http://` or `https://` address.
#[derive(Clone, Debug)]
pub struct HttpUrl(pub Url);

/// The addresses of a service's replicas, with commas between them.
#[derive(Clone, Debug)]
pub struct Urls(Vec<Url>);

/// The gateway's address as clients see it, for links.
#[derive(Clone, Debug)]
pub struct PublicUrl(Arc<str>);

impl PublicUrl {
    /// Makes one of our own paths absolute. A link to somewhere else stays as it is.
    pub fn absolute(&self, link: &str) -> String {
        if link.starts_with('/') { format!("{}{link}", self.0) } else { link.to_owned() }
    }
}

impl FromStr for HttpUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("an address looks like http://HOST:PORT or https://HOST")
    }
}

impl FromStr for Urls {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split(',').map(|url| Ok(url.parse::<HttpUrl>()?.0)).collect::<Result<_, _>>().map(Self)
    }
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.parse::<HttpUrl>()?.0.as_str().trim_end_matches('/').into()))
    }
}

impl Deref for Urls {
    type Target = [Url];

    fn deref(&self) -> &[Url] {
        &self.0
    }
}
