//! The settings file. README.md describes each key.

mod values;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::Deserialize;
use toml::Spanned;
pub use values::Rate;
use values::{Audience, Methods, Network, Origin, Prefix, Upstream, WebAddress};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default = "default_listen")]
    pub listen: SocketAddr,
    pub internal_listen: Option<SocketAddr>,
    #[serde(default)]
    pub trusted_proxies: Vec<Network>,
    pub upstream_token_file: Option<Spanned<PathBuf>>,
    pub auth: Option<Auth>,
    #[serde(default)]
    pub limits: Limits,
    pub cors: Option<Cors>,
    #[serde(default)]
    upstreams: BTreeMap<String, Spanned<Vec<String>>>,
    /// Required, so that a reload of a half-written file cannot remove every route.
    #[serde(rename = "route")]
    pub routes: Vec<Spanned<Route>>,
    #[serde(skip)]
    pub file: PathBuf,
    #[serde(skip)]
    text: String,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Auth {
    pub jwks_url: WebAddress,
    pub issuer: String,
    pub audience: Audience,
    #[serde(default = "default_refresh")]
    pub refresh_seconds: NonZero<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    pub per_ip: Rate,
    pub per_user: Rate,
    pub connections: NonZero<u32>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cors {
    pub origins: Vec<Origin>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub prefix: Prefix,
    #[serde(default)]
    pub exact: bool,
    #[serde(default)]
    pub methods: Methods,
    upstream: Spanned<Upstream>,
    #[serde(default)]
    pub strip_prefix: bool,
    /// It has no default, so that no route is public by oversight.
    pub access: Access,
    pub timeout_ms: Option<NonZero<u32>>,
    pub limit: Option<Rate>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Public,
    Optional,
    User,
    Admin,
}

impl Settings {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let settings = toml::from_str(&text).with_context(|| format!("{} is not valid", file.display()))?;
        Ok(Self { file: file.to_owned(), text, ..settings })
    }

    /// The addresses of a route's replicas, with the position in the file where they are listed.
    pub fn replicas(&self, route: &Route) -> anyhow::Result<Spanned<Vec<String>>> {
        match route.upstream.get_ref() {
            Upstream::Addresses(addresses) => Ok(Spanned::new(route.upstream.span(), addresses.clone())),
            Upstream::Name(name) => self.upstreams.get(name).cloned().ok_or_else(|| {
                self.error_at(&route.upstream, format!("`{name}` is not a name in [upstreams]"))
            }),
        }
    }

    /// An error that names the line of `value`.
    pub fn error_at<T>(&self, value: &Spanned<T>, cause: impl Display) -> anyhow::Error {
        let line = self.text[..value.span().start].split('\n').count();
        anyhow!("{} is not valid at line {line}: {cause}", self.file.display())
    }
}

impl Route {
    /// Its label in metrics and traces, such as `GET /tracks/*`.
    pub fn name(&self) -> String {
        let methods: Vec<_> = self.methods.0.iter().map(|method| method.as_str()).collect();
        let end = match (self.exact, self.prefix.0.is_empty()) {
            (false, _) => "/*",
            (true, true) => "/",
            (true, false) => "",
        };
        format!("{} {}{end}", methods.join(","), self.prefix.0).trim_start().to_owned()
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            per_ip: Rate::new(nonzero(100), nonzero(200)),
            per_user: Rate::new(nonzero(50), nonzero(100)),
            connections: nonzero(server::MAX_CONNECTIONS),
        }
    }
}

fn default_listen() -> SocketAddr {
    ([127, 0, 0, 1], 8080).into()
}

fn default_refresh() -> NonZero<u32> {
    nonzero(30)
}

fn nonzero(number: u32) -> NonZero<u32> {
    NonZero::new(number).unwrap_or(NonZero::<u32>::MIN)
}
