//! Writes the gateway's settings from the template `gateway.toml`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Stack, write_private};

/// Each limit's name in the template, its requests a second, and its burst.
const LIMITS: [(&str, u32, u32); 3] = [("per_ip", 100, 200), ("per_user", 50, 100), ("sign_in", 10, 30)];

/// Writes the settings and the token into `dir`, and returns the settings' path.
pub fn configure(dir: &Path, stack: &Stack, [listen, internal_listen]: [&str; 2]) -> Result<PathBuf> {
    let mut settings = include_str!("gateway.toml")
        .replace("{listen}", listen)
        .replace("{internal_listen}", internal_listen)
        .replace("{gateway}", &stack.gateway);
    let mut fill = |name: &str, value: String| {
        settings = settings.replace(&format!("= ${name}\n"), &format!("= {value}\n"));
    };
    for (name, per_second, burst) in LIMITS {
        let (per_second, burst) =
            stack.rate_limit.map_or((per_second, burst), |limit| (limit.get(), limit.get()));
        fill(name, format!("{{ per_second = {per_second}, burst = {burst} }}"));
    }
    for (service, urls) in &stack.public {
        fill(service, format!("{urls:?}"));
    }

    let path = dir.join("gateway.toml");
    fs::create_dir_all(dir)?;
    write_private(&dir.join("token"), &stack.gateway_token)?;
    write_private(&path, &settings)?;
    Ok(path)
}
