//! The user's own `PYMUSIC_` variables. Each one is obeyed, or refused with the reason. A flag wins over its variable.

use anyhow::{Result, anyhow, bail, ensure};

use super::Up;
use super::options::{POSTGRES_URL, SMTP_URL, relay_choice};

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
            self.relay
                .push(relay_choice(&relay).map_err(|error| anyhow!("PYMUSIC_RELAY is not valid: {error}"))?);
        }
        // Many other programs read this one, so it is no reason to refuse a start.
        if is_set("DATABASE_URL") {
            eprintln!(
                "DATABASE_URL is not used: each service has its own database. --postgres picks the server."
            );
        }
        Ok(self)
    }
}

/// The stack has many processes, so one address cannot be meant for them all.
fn refuse_addresses() -> Result<()> {
    let urls =
        system::programs().flat_map(|name| [system::url_variable(name), system::internal_url_variable(name)]);
    for name in urls.chain(["PYMUSIC_LISTEN".into(), "PYMUSIC_INTERNAL_LISTEN".into()]) {
        if is_set(&name) {
            bail!(
                "{name} is set, but `up` gives each service its addresses. Unset it. \
                 --base-port moves them all, and `pymusic start NAME --set {name}=…` changes it for one service"
            );
        }
    }
    Ok(())
}

fn is_set(name: &str) -> bool {
    !matches!(settings::optional::<String>(name), Ok(None))
}
