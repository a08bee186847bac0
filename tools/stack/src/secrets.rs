//! Secrets are made on first use and kept, a file each, unless the user supplies them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct Secrets(PathBuf);

impl Secrets {
    pub fn of(stack_dir: &Path) -> Result<Self> {
        let dir = stack_dir.join("secrets");
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(Self(dir))
    }

    /// The setting of this name if the user has set it, and else a generated secret.
    pub fn get(&self, setting: &str) -> Result<String> {
        settings::optional(setting)?.map_or_else(|| self.generated(setting), Ok)
    }

    /// 192 random bits in hexadecimal, which need no escaping in a URL, in SQL or in a shell.
    pub fn generated(&self, name: &str) -> Result<String> {
        let path = self.0.join(name);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let mut bytes = [0; 24];
                aws_lc_rs::rand::fill(&mut bytes).ok().context("the system gives no random numbers")?;
                let secret: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                super::write_private(&path, &secret)?;
                Ok(secret)
            }
            kept => kept.with_context(|| format!("cannot read {}", path.display())),
        }
    }
}
