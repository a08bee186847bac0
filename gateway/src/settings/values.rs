//! Values that are checked as they are read, so that the parser names the line of a bad one.

use std::net::IpAddr;
use std::num::NonZero;
use std::time::Duration;

use governor::Quota;
use http::{HeaderValue, Method};
use ipnet::IpNet;
use reqwest::Url;
use serde::Deserialize;

use crate::path;

/// The longest that a limit may take to refill its burst. A client stays in memory for that long.
const MAX_REFILL: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A route prefix, stored with no final slash, so `/` is the empty string.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Prefix(pub String);

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let prefix = text.strip_suffix('/').unwrap_or(&text);
        if text != "/" && !path::is_plain(prefix) {
            return Err(
                "a prefix is a plain path such as /api/orders, with no wildcards, escapes or dot segments",
            );
        }
        Ok(Self(prefix.to_owned()))
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name from [upstreams], or a list of addresses")]
pub enum Upstream {
    Name(String),
    Addresses(Vec<String>),
}

/// Empty if `methods` is left out, which means all methods. An empty list in the file is an error.
#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Methods(pub Vec<Method>);

impl TryFrom<Vec<String>> for Methods {
    type Error = &'static str;

    fn try_from(names: Vec<String>) -> Result<Self, Self::Error> {
        // Methods are case-sensitive, so a route for "post" would silently leave POST to another route.
        let method =
            |name: &String| name.parse().ok().filter(|_| name.bytes().all(|byte| byte.is_ascii_uppercase()));
        let methods = names.iter().map(method).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
        methods.map(Self).ok_or("list one or more methods in capitals, such as \"GET\"")
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "RateKeys")]
pub struct Rate(pub Quota);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RateKeys {
    per_second: f64,
    burst: NonZero<u32>,
}

impl Rate {
    pub fn new(per_second: NonZero<u32>, burst: NonZero<u32>) -> Self {
        Self(Quota::per_second(per_second).allow_burst(burst))
    }
}

impl TryFrom<RateKeys> for Rate {
    type Error = &'static str;

    fn try_from(RateKeys { per_second, burst }: RateKeys) -> Result<Self, Self::Error> {
        let period = Duration::try_from_secs_f64(1.0 / per_second).ok();
        let period = period.filter(|period| period.saturating_mul(burst.get()) <= MAX_REFILL);
        let quota = period.and_then(|period| Quota::with_period(period.max(Duration::from_nanos(1))));
        let quota = quota.ok_or("per_second must be above 0, and refill the burst within a year")?;
        Ok(Self(quota.allow_burst(burst)))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| "expected an address, or a network such as 10.0.0.0/8")
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct WebAddress(pub Url);

impl TryFrom<String> for WebAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("expected an http:// or https:// address")
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(pub HeaderValue);

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_as_browsers_send_it =
            Url::parse(&text).is_ok_and(|url| url.origin().ascii_serialization() == text);
        let origin = text.parse().ok().filter(|_| text == "*" || is_as_browsers_send_it);
        origin
            .map(Self)
            .ok_or("expected \"*\", or an origin such as https://app.example.com, with no final slash")
    }
}

/// A token must be for one of these.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Audience(pub Vec<String>);

impl TryFrom<toml::Value> for Audience {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let names = value.as_str().map(|name| vec![name.to_owned()]).or_else(|| value.try_into().ok());
        let names = names.filter(|names| !names.is_empty());
        names.map(Self).ok_or("expected a name, or a list of one or more names")
    }
}
