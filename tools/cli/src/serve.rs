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
            ("strangler", None) => block_on(strangler::run()),
            ("monolith", None) => block_on(monolith::run()),
            ("podcasts", None) => block_on(podcasts::run()),
            ("musician", None) => block_on(musician::run()),
            ("payments", None) => block_on(payments::run()),
            ("notifications", None) => block_on(notifications::run()),
            ("console", None) => block_on(console::run()),
            ("card-sandbox", None) => block_on(card_sandbox::run()),
            (name, None) => bail!("this binary does not link `{name}`: add it to {}", file!()),
        }
    }
}

fn names() -> PossibleValuesParser {
    let gateway = PossibleValue::new("gateway")
        .help("Routing, tokens and rate limits. It needs no database and no broker");
    let services =
        system::services().iter().map(|service| PossibleValue::new(service.name).help(service.about));
    PossibleValuesParser::new([gateway].into_iter().chain(services))
}
