//! `pymusic serve`: this binary links every service, so one install brings the whole system.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::stack::SERVICES;

#[derive(Args)]
#[command(
    after_help = "A service reads its settings from environment variables, and the gateway from a file."
)]
pub struct Serve {
    /// What to run
    #[arg(value_parser = names())]
    name: String,
    /// The gateway's settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        match (SERVICES.iter().find(|service| service.name == self.name), self.config) {
            (Some(service), None) => (service.run)(),
            (Some(_), Some(_)) => bail!("--config is for the gateway. A service reads environment variables"),
            (None, Some(config)) => gateway::run(&config),
            (None, None) => bail!("the gateway needs --config FILE"),
        }
    }
}

fn names() -> PossibleValuesParser {
    let gateway = PossibleValue::new("gateway")
        .help("Routing, tokens and rate limits. It needs no database and no broker");
    let services = SERVICES.iter().map(|service| PossibleValue::new(service.name).help(service.about));
    PossibleValuesParser::new([gateway].into_iter().chain(services))
}
