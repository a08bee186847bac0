//! The console's clients for every other process.

use std::sync::Arc;
use std::time::Duration;

use runtime::{Client, Error, Result, Service};

const NAMES: &[&str] = &[
    "gateway",
    "strangler",
    "monolith",
    "podcasts",
    "musician",
    "payments",
    "notifications",
    "card-sandbox",
];
/// A frozen service must not hold up the page that shows it as down.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Services(Arc<[Client]>);

impl Services {
    pub fn from_env(service: &mut Service) -> anyhow::Result<Self> {
        // A deployment with a real card provider has no sandbox.
        let has_sandbox =
            runtime::settings::optional::<String>("PYMUSIC_CARD_SANDBOX_INTERNAL_URL")?.is_some();
        let names = NAMES.iter().copied().filter(|name| has_sandbox || *name != "card-sandbox");
        Ok(Self(names.map(|name| service.client(name, TIMEOUT)).collect::<anyhow::Result<_>>()?))
    }

    pub fn all(&self) -> impl Iterator<Item = &Client> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Result<&Client> {
        self.all().find(|client| client.service() == name).ok_or(Error::NotFound("service"))
    }

    /// The services that publish or consume events, which are also those with public routes of their own.
    pub fn on_kafka(&self) -> impl Iterator<Item = &Client> {
        self.all().filter(|client| !matches!(client.service(), "gateway" | "strangler" | "card-sandbox"))
    }
}
