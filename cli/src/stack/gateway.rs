//! Writes the gateway's settings from the template `gateway.toml`.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Stack, write_private};

/// Each limit's name in the template, its requests a second, and its burst.
const LIMITS: [(&str, u32, u32); 3] = [("$per_ip", 100, 200), ("$per_user", 50, 100), ("$sign_in", 10, 30)];

/// Writes the settings and the token into `dir`, and returns the settings' path. `rate_limit` replaces every limit.
pub fn configure(
    dir: &Path,
    stack: &Stack,
    [listen, internal_listen]: [&str; 2],
    rate_limit: Option<NonZeroU32>,
) -> Result<PathBuf> {
    let mut settings = include_str!("gateway.toml")
        .replace("$listen", listen)
        .replace("$internal_listen", internal_listen)
        .replace("$jwks_url", &format!("{}/.well-known/jwks.json", stack.public["monolith"][0]));
    for (name, per_second, burst) in LIMITS {
        let (per_second, burst) = rate_limit.map_or((per_second, burst), |limit| (limit.get(), limit.get()));
        settings = settings.replace(name, &format!("{{ per_second = {per_second}, burst = {burst} }}"));
    }
    for (service, urls) in &stack.public {
        settings = settings.replace(&format!("= ${service}\n"), &format!("= {urls:?}\n"));
    }

    let path = dir.join("gateway.toml");
    fs::create_dir_all(dir)?;
    write_private(&dir.join("token"), &stack.gateway_token)?;
    write_private(&path, &settings)?;
    Ok(path)
}
