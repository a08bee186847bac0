//! The services behind the gateway, and what each may reach.

pub struct Service {
    pub name: &'static str,
    pub has_database: bool,
    /// The services whose addresses it is told.
    pub calls: &'static [&'static str],
    /// What it is trusted with, besides the two tokens and its own database.
    pub secrets: &'static [&'static str],
}

pub const SERVICES: &[Service] = &[
    Service {
        name: "strangler",
        has_database: true,
        calls: &["monolith", "podcasts", "musician"],
        secrets: &[],
    },
    Service {
        name: "monolith",
        has_database: true,
        calls: &["podcasts", "musician"],
        secrets: &["PYMUSIC_SIGNING_KEY", "PYMUSIC_ADMIN_PASSWORD"],
    },
    Service { name: "podcasts", has_database: true, calls: &["monolith"], secrets: &[] },
    Service { name: "musician", has_database: true, calls: &["payments", "monolith"], secrets: &[] },
    Service { name: "payments", has_database: true, calls: &[], secrets: &["PYMUSIC_CARD_KEY"] },
    Service { name: "notifications", has_database: true, calls: &["musician"], secrets: &[] },
    Service {
        name: "console",
        has_database: false,
        calls: &[
            "gateway",
            "strangler",
            "monolith",
            "podcasts",
            "musician",
            "payments",
            "notifications",
            "card-sandbox",
        ],
        secrets: &[],
    },
    Service { name: "card-sandbox", has_database: true, calls: &[], secrets: &["PYMUSIC_CARD_KEY"] },
];

impl Service {
    /// The names of the secrets that it gets, but for `DATABASE_URL`.
    pub fn all_secrets(&self) -> impl Iterator<Item = &'static str> {
        ["PYMUSIC_GATEWAY_TOKEN", "PYMUSIC_INTERNAL_TOKEN"].iter().chain(self.secrets).copied()
    }
}
