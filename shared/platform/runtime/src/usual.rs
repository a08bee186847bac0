//! The usual kind of service: it stands behind the gateway, has a database, and uses Kafka.

use clap::Args;
use settings::Token;

use crate::messaging::{Messaging, MessagingSettings};
use crate::{DatabaseSettings, ProcessSettings, Service};

/// What every such service reads. One that reads more flattens this into a struct of its own.
#[derive(Args)]
pub struct Settings {
    #[command(flatten)]
    process: ProcessSettings,
    #[arg(env = "PYMUSIC_GATEWAY_TOKEN")]
    gateway_token: Token,
    #[command(flatten)]
    database: DatabaseSettings,
    #[command(flatten)]
    messaging: MessagingSettings,
}

impl Service {
    /// A service behind the gateway, with a database and Kafka. For any other kind, start from [`Service::bare`].
    pub fn new(name: &'static str, settings: Settings) -> anyhow::Result<Self> {
        let mut service = Self::bare(name, settings.process)?;
        service.messaging = Some(Messaging::new(settings.messaging, service.retention())?);
        Ok(service.behind_gateway(settings.gateway_token).with_database(settings.database))
    }

    /// Like [`Service::new`], for a service that has no settings of its own.
    pub fn from_env(name: &'static str) -> anyhow::Result<Self> {
        Self::new(name, settings::from_env()?)
    }
}
