//! `pymusic serve`: this binary links every service, so one install brings the whole system.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::block_on;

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
        match (self.name.as_str(), self.config) {
            ("gateway", Some(config)) => gateway::run(&config),
            ("gateway", None) => bail!("the gateway needs --config FILE"),
            (_, Some(_)) => bail!("--config is for the gateway. A service reads environment variables"),
            (service, None) => run_service(service),
        }
    }
}

fn run_service(name: &str) -> Result<()> {
    match name {
        // Begin generated services
        "strangler" => block_on(strangler::run()),
        "monolith" => block_on(monolith::run()),
        "podcasts" => block_on(podcasts::run()),
        "musician" => block_on(musician::run()),
        "payments" => block_on(payments::run()),
        "notifications" => block_on(notifications::run()),
        "console" => block_on(console::run()),
        "card-sandbox" => block_on(card_sandbox::run()),
        // End generated services
        _ => bail!("this binary does not link `{name}`: run ./dev generate, and build again"),
    }
}

fn names() -> PossibleValuesParser {
    let gateway = PossibleValue::new("gateway")
        .help("Routing, tokens and rate limits. It needs no database and no broker");
    let services =
        system::services().iter().map(|service| PossibleValue::new(service.name).help(service.about));
    PossibleValuesParser::new([gateway].into_iter().chain(services))
}
