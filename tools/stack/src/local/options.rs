//! The flags of `pymusic up`.

use std::num::NonZeroU32;

use clap::builder::PossibleValuesParser;
use clap::{Args, value_parser};
use url::Url;

use super::ports::{MAX_BASE, MAX_BROKERS, MAX_REPLICAS};

// These two may hold a password, and any user of the machine can read a process's flags.
pub const POSTGRES_URL: &str = "PYMUSIC_POSTGRES_URL";
pub const SMTP_URL: &str = "PYMUSIC_SMTP_URL";

#[derive(Args)]
#[command(after_help = "Ctrl-C stops everything. The data stays in the folder until you delete it.")]
pub struct Up {
    /// Return once the stack is ready, and leave it running
    #[arg(long, short)]
    pub detach: bool,
    /// Marks the process that `--detach` leaves running.
    #[arg(long, hide = true)]
    pub detached: bool,
    /// The gateway's port. The rest lie within the next 99
    #[arg(long, value_name = "N", env = "PYMUSIC_PORT", default_value_t = 8080, value_parser = value_parser!(u16).range(1..=MAX_BASE.into()))]
    pub base_port: u16,
    /// Copies of each service behind the gateway
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=MAX_REPLICAS.into()))]
    pub replicas: u16,
    /// Kafka brokers. It takes three to go on without one [default: as before, or 1]
    #[arg(long, value_name = "N", conflicts_with = "kafka", value_parser = value_parser!(u16).range(1..=MAX_BROKERS.into()))]
    pub brokers: Option<u16>,
    /// Set every limit's rate and burst to N, for load tests
    #[arg(long, value_name = "N", env = "PYMUSIC_RATE_LIMIT")]
    pub rate_limit: Option<NonZeroU32>,
    /// On a first start, leave shows and artists with the monolith (phase `legacy`) [env: PYMUSIC_LEGACY=true]
    #[arg(long)]
    pub legacy: bool,
    /// No sample data and no fault switches [env: PYMUSIC_DEMO=false]
    #[arg(long)]
    pub no_demo: bool,
    /// The outbox relay of one service, or of all [default: cdc for payments, poll for the rest]
    #[arg(long, value_name = "[SERVICE=]poll|cdc", env = "PYMUSIC_RELAY", value_parser = relay_choice)]
    pub relay: Vec<RelayChoice>,
    /// Leave these down until `pymusic start`, say to run one in a debugger. Adds no sample data
    #[arg(long, value_name = "NAMES", env = "PYMUSIC_WITHOUT", value_delimiter = ',', value_parser = optional_parts())]
    pub without: Vec<String>,
    /// Use your own PostgreSQL, as a user who can create roles and databases
    #[arg(long, value_name = "URL", env = POSTGRES_URL, hide_env_values = true, help_heading = "Your own servers")]
    pub postgres: Option<Url>,
    /// Use your own Kafka. PYMUSIC_KAFKA_* variables set TLS and SASL [env: PYMUSIC_KAFKA]
    #[arg(long, value_name = "HOSTS", help_heading = "Your own servers")]
    pub kafka: Option<String>,
    /// Send mail through this server [default: write it to DIR/mail]
    #[arg(long, value_name = "URL", env = SMTP_URL, hide_env_values = true, help_heading = "Your own servers")]
    pub smtp: Option<Url>,
}

#[derive(Clone)]
pub struct RelayChoice {
    service: Option<String>,
    cdc: bool,
}

impl Up {
    /// The services whose relay reads the write-ahead log. The last flag that covers a service wins.
    pub fn cdc_services(&self, server_offers_cdc: bool) -> Vec<&'static str> {
        let uses_cdc = |name: &&str| {
            let covers =
                |choice: &&RelayChoice| choice.service.as_ref().is_none_or(|service| service == name);
            let by_default = *name == "payments" && server_offers_cdc;
            self.relay.iter().rfind(covers).map_or(by_default, |choice| choice.cdc)
        };
        system::services().iter().map(|service| service.name).filter(uses_cdc).collect()
    }
}

pub fn relay_choice(text: &str) -> Result<RelayChoice, String> {
    let (service, relay) =
        text.split_once('=').map_or((None, text), |(service, relay)| (Some(service), relay));
    if let Some(unknown) = service.filter(|name| system::find(name).is_none()) {
        return Err(format!("there is no service `{unknown}`"));
    }
    match relay {
        "poll" | "cdc" => Ok(RelayChoice { service: service.map(String::from), cdc: relay == "cdc" }),
        _ => Err("the relay is `poll` or `cdc`".into()),
    }
}

fn optional_parts() -> PossibleValuesParser {
    system::programs().chain(["kafka"]).into()
}
