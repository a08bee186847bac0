//! The environment variables that each service is started with.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use runtime::settings;
use url::Url;

use super::options::{POSTGRES_URL, SMTP_URL};
use super::{Up, ports};
use crate::{SERVICES, Secrets, Service, Stack};

pub type Environment = BTreeMap<String, String>;

/// The user's own variables reach every service, so `RUST_LOG` and the like just work. But a secret among them
/// reaches only those that need it.
pub fn inherited() -> Environment {
    let is_secret = |name: &str| {
        let urls = ["DATABASE_URL", POSTGRES_URL, SMTP_URL];
        let mut secrets = SERVICES.iter().flat_map(Service::all_secrets).chain(urls);
        secrets.any(|secret| name.trim_end_matches("_FILE") == secret)
    };
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    std::env::vars_os().filter_map(text).filter(|(name, _)| !is_secret(name)).collect()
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
    let mut environment = inherited();
    let mut set = |name: &str, value: &str| {
        // The file has been read already. If it stayed, the service would prefer it to a flag.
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
    for secret in service.all_secrets() {
        set(secret, &secrets.get(secret)?);
    }
    for called in
        stack.public.keys().filter(|other| name == "console" || service.calls.contains(&other.as_str()))
    {
        let prefix = url_prefix(called);
        set(&format!("{prefix}_URL"), &stack.public[called].join(","));
        set(&format!("{prefix}_INTERNAL_URL"), &stack.internal[called].join(","));
    }

    match (name, &up.smtp) {
        ("podcasts" | "musician", _) => set(
            "PYMUSIC_AUDIO_URL",
            &unless_set("PYMUSIC_AUDIO_URL", folder_url(&stack.dir.join("audio").join(name))?)?,
        ),
        ("payments", _) => {
            set("PYMUSIC_CARD_URL", &unless_set("PYMUSIC_CARD_URL", stack.public["card-sandbox"][0].clone())?)
        }
        ("notifications", Some(smtp)) => set(SMTP_URL, smtp.as_str()),
        ("notifications", None) => set(SMTP_URL, &folder_url(&stack.dir.join("mail"))?),
        _ => None,
    };
    Ok(environment)
}

/// How the two variables begin that hold a service's addresses.
pub fn url_prefix(service: &str) -> String {
    format!("PYMUSIC_{}", service.to_uppercase().replace('-', "_"))
}

fn folder_url(folder: &Path) -> Result<String> {
    super::folder::create(folder)?;
    Url::from_file_path(folder).ok().map(String::from).context("the data folder's path makes no URL")
}
