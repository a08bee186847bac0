//! The gateway's settings for one stack: `deploy/gateway.toml`, with that stack's addresses.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::{Value, toml};

use super::{Stack, write_private};

const NOTICE: &str = "# Each start writes this anew. Edit deploy/gateway.toml, and build again.";

/// Writes the settings and the token into `dir`, and returns the settings' path.
pub fn configure(dir: &Path, stack: &Stack, [listen, internal_listen]: [&str; 2]) -> Result<PathBuf> {
    let mut settings: Value = toml::from_str(include_str!("../../../deploy/gateway.toml"))?;
    settings["listen"] = listen.into();
    settings["internal_listen"] = internal_listen.into();
    settings["auth"]["jwks_url"] = format!("{}/.well-known/jwks.json", stack.gateway).into();
    for (service, urls) in settings["upstreams"].as_table_mut().into_iter().flatten() {
        let unknown =
            || format!("deploy/gateway.toml has an upstream `{service}`, but deploy/system.toml has not");
        *urls = stack.public.get(service).with_context(unknown)?.clone().into();
    }
    if let Some(rate) = stack.rate_limit.map(|rate| rate.get()) {
        let limit = Value::from(toml! { per_second = rate burst = rate });
        settings["limits"]["per_ip"] = limit.clone();
        settings["limits"]["per_user"] = limit.clone();
        let routes = settings["route"].as_array_mut().into_iter().flatten();
        routes.filter_map(|route| route.get_mut("limit")).for_each(|own| *own = limit.clone());
    }

    let path = dir.join("gateway.toml");
    fs::create_dir_all(dir)?;
    write_private(&dir.join("token"), &stack.gateway_token)?;
    write_private(&path, &format!("{NOTICE}\n{}", toml::to_string(&settings)?))?;
    Ok(path)
}
