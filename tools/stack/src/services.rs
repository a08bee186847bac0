//! The services behind the gateway: what each is for, and what it may reach.

pub struct Service {
    pub name: &'static str,
    /// For `pymusic serve --help`.
    pub about: &'static str,
    pub has_database: bool,
    /// The services whose addresses it is told. The console is told every address.
    pub calls: &'static [&'static str],
    /// What it is trusted with, besides the two tokens and its own database.
    pub secrets: &'static [&'static str],
}

/// A service's place here fixes its ports.
pub const SERVICES: &[Service] = &[
    Service {
        name: "strangler",
        about: "Sends each request to the monolith or to the service that took over from it",
        has_database: true,
        calls: &["monolith", "podcasts", "musician"],
        secrets: &[],
    },
    Service {
        name: "monolith",
        about: "Accounts, catalogue, playlists, library, plays and the home page",
        has_database: true,
        calls: &["podcasts", "musician"],
        secrets: &["PYMUSIC_SIGNING_KEY", "PYMUSIC_ADMIN_PASSWORD"],
    },
    Service {
        name: "podcasts",
        about: "Shows, episodes, feeds and paid subscriptions",
        has_database: true,
        calls: &["monolith"],
        secrets: &[],
    },
    Service {
        name: "musician",
        about: "Artists, releases, orders and statistics",
        has_database: true,
        calls: &["payments", "monolith"],
        secrets: &[],
    },
    Service {
        name: "payments",
        about: "Wallets, top-ups, charges, refunds and royalties",
        has_database: true,
        calls: &[],
        secrets: &["PYMUSIC_CARD_KEY"],
    },
    Service {
        name: "notifications",
        about: "Follows, notifications and e-mail",
        has_database: true,
        calls: &["musician"],
        secrets: &[],
    },
    Service {
        name: "console",
        about: "Web pages and the operator's API",
        has_database: false,
        calls: &[],
        secrets: &[],
    },
    Service {
        name: "card-sandbox",
        about: "A card provider that moves no real money",
        has_database: true,
        calls: &[],
        secrets: &["PYMUSIC_CARD_KEY"],
    },
];

impl Service {
    /// The names of the secrets that it gets, but for `DATABASE_URL`.
    pub fn all_secrets(&self) -> impl Iterator<Item = &'static str> {
        ["PYMUSIC_GATEWAY_TOKEN", "PYMUSIC_INTERNAL_TOKEN"].iter().chain(self.secrets).copied()
    }
}
