//! The flags of `pymusic up`, and the user's own `PYMUSIC_` variables. Each variable is obeyed, or refused with the
//! reason. A flag wins over its variable.

use std::num::NonZeroU32;

use anyhow::{Result, anyhow, ensure};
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
    /// Fills in what the flags leave open, by the rules that a service follows: `NAME_FILE` counts as `NAME`.
    pub(super) fn with_variables(mut self) -> Result<Self> {
        refuse_addresses()?;
        self.no_demo |= settings::optional("PYMUSIC_DEMO")? == Some(false);
        self.legacy |= settings::optional("PYMUSIC_LEGACY")? == Some(true);
        self.rate_limit = self.rate_limit.or(settings::optional("PYMUSIC_RATE_LIMIT")?);
        self.postgres = self.postgres.or(settings::optional(POSTGRES_URL)?);
        self.smtp = self.smtp.or(settings::optional(SMTP_URL)?);
        self.kafka = self.kafka.or(settings::optional("PYMUSIC_KAFKA")?);
        ensure!(
            self.kafka.is_none() || self.brokers.is_none(),
            "--brokers starts a Kafka of the stack's own, but PYMUSIC_KAFKA names yours: leave one of them out"
        );
        if let Some(relay) = settings::optional::<String>("PYMUSIC_RELAY")?.filter(|_| self.relay.is_empty())
        {
            let choice =
                relay_choice(&relay).map_err(|error| anyhow!("PYMUSIC_RELAY is not valid: {error}"))?;
            self.relay.push(choice);
        }
        // Many other programs read this one, so it is no reason to refuse a start.
        if is_set("DATABASE_URL") {
            eprintln!(
                "DATABASE_URL is not used: each service has its own database. --postgres picks the server."
            );
        }
        Ok(self)
    }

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

fn relay_choice(text: &str) -> Result<RelayChoice, String> {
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

/// The stack has many processes, so one address cannot be meant for them all.
fn refuse_addresses() -> Result<()> {
    let urls =
        system::programs().flat_map(|name| [system::url_variable(name), system::internal_url_variable(name)]);
    for name in urls.chain(["PYMUSIC_LISTEN".into(), "PYMUSIC_INTERNAL_LISTEN".into()]) {
        ensure!(
            !is_set(&name),
            "{name} is set, but `up` gives each service its addresses. Unset it. \
                 --base-port moves them all, and `pymusic start NAME --set {name}=…` changes it for one service"
        );
    }
    Ok(())
}

fn is_set(name: &str) -> bool {
    !matches!(settings::optional::<String>(name), Ok(None))
}

fn optional_parts() -> PossibleValuesParser {
    system::programs().chain(["kafka"]).into()
}
