//! The environment variables that each service is started with.

use std::path::Path;

use anyhow::{Context, Result};
pub use settings::Environment;
use system::Service;
use url::Url;

use super::options::{POSTGRES_URL, SMTP_URL};
use super::{Up, ports};
use crate::{Secrets, Stack};

/// The user's own variables reach every service, so `RUST_LOG` and the like just work. But a secret among them
/// reaches only those that need it.
pub fn inherited(service: Option<&Service>) -> Environment {
    let secrets: Vec<_> = system::services().iter().flat_map(Service::secrets).collect();
    let is_secret = |name: &str| {
        let name = name.trim_end_matches("_FILE");
        secrets.contains(&name)
            || ["DATABASE_URL", POSTGRES_URL, SMTP_URL].contains(&name)
            || name.starts_with("PYMUSIC_KAFKA_") && !service.is_some_and(|service| service.kafka)
            || name.starts_with("PYMUSIC_S3_") && !service.is_some_and(|service| service.audio)
    };
    settings::environment().into_iter().filter(|(name, _)| !is_secret(name)).collect()
}

pub fn of(
    service: &Service,
    replica: usize,
    cdc: bool,
    stack: &Stack,
    up: &Up,
    secrets: &Secrets,
) -> Result<Environment> {
    let name = service.name;
    let mut environment = inherited(Some(service));
    let mut set = |name: &str, value: &str| {
        // `up` has read `NAME_FILE` already. If it stayed set, the service would prefer it to the value of a flag.
        environment.remove(&format!("{name}_FILE"));
        environment.insert(name.into(), value.into())
    };
    let unless_set = |name, default: String| anyhow::Ok(settings::optional(name)?.unwrap_or(default));

    set("PYMUSIC_LISTEN", ports::address(&stack.public[name][replica]));
    set("PYMUSIC_INTERNAL_LISTEN", ports::address(&stack.internal[name][replica]));
    set("PYMUSIC_PUBLIC_URL", &unless_set("PYMUSIC_PUBLIC_URL", stack.gateway.clone())?);
    set("PYMUSIC_KAFKA", &stack.kafka);
    set("PYMUSIC_RELAY", if cdc { "cdc" } else { "poll" });
    set("PYMUSIC_DEMO", &(!up.no_demo).to_string());
    set("PYMUSIC_LEGACY", &up.legacy.to_string());
    if let Some(url) = stack.databases.get(name) {
        set("DATABASE_URL", url);
    }
    for secret in service.secrets() {
        set(secret, &secrets.get(secret)?);
    }
    for called in service.calls() {
        set(&system::internal_url_variable(called), &stack.internal[called].join(","));
    }
    for &side in &service.forwards_to {
        set(&system::url_variable(side), &stack.public[side].join(","));
    }
    if service.audio {
        let folder = folder_url(&stack.dir.join("audio").join(name))?;
        set("PYMUSIC_AUDIO_URL", &unless_set("PYMUSIC_AUDIO_URL", folder)?);
    }

    match (name, &up.smtp) {
        ("payments", _) => {
            set("PYMUSIC_CARD_URL", &unless_set("PYMUSIC_CARD_URL", stack.public["card-sandbox"][0].clone())?)
        }
        ("notifications", Some(smtp)) => set(SMTP_URL, smtp.as_str()),
        ("notifications", None) => set(SMTP_URL, &folder_url(&stack.dir.join("mail"))?),
        _ => None,
    };
    Ok(environment)
}

fn folder_url(folder: &Path) -> Result<String> {
    super::folder::create(folder)?;
    Url::from_file_path(folder).ok().map(String::from).context("the data folder's path makes no URL")
}
