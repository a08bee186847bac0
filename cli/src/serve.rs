//! `pymusic serve`: this binary links every service, so one install brings the whole system.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::block_on;

#[derive(Args)]
#[command(
    subcommand_value_name = "NAME",
    after_help = "A service reads its settings from environment variables."
)]
pub struct Serve {
    #[command(subcommand)]
    name: Name,
}

#[derive(Subcommand)]
enum Name {
    /// Routing, tokens and rate limits. It needs no database and no broker
    Gateway {
        /// The settings file
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Sends each request to the monolith or to the service that took over from it
    Strangler,
    /// Accounts, catalogue, playlists, library, plays and the home page
    Monolith,
    /// Shows, episodes, feeds and paid subscriptions
    Podcasts,
    /// Artists, releases, orders and statistics
    Musician,
    /// Wallets, top-ups, charges, refunds and royalties
    Payments,
    /// Follows, notifications and e-mail
    Notifications,
    /// Web pages and the operator's API
    Console,
    /// A card provider that moves no real money
    CardSandbox,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        match self.name {
            Name::Gateway { config } => gateway::run(&config),
            Name::Strangler => block_on(strangler::run()),
            Name::Monolith => block_on(monolith::run()),
            Name::Podcasts => block_on(podcasts::run()),
            Name::Musician => block_on(musician::run()),
            Name::Payments => block_on(payments::run()),
            Name::Notifications => block_on(notifications::run()),
            Name::Console => block_on(console::run()),
            Name::CardSandbox => block_on(card_sandbox::run()),
        }
    }
}
