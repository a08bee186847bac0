//! Which system a command works on: the stack in a folder, or any deployment by its URL.
//!
//! A flag wins over a variable. `PYMUSIC_URL` wins over `PYMUSIC_DIR`, which the container image always sets.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use operator::Deployment;
use stack::{Stack, quoted};

#[derive(Args)]
pub struct Target {
    /// The stack's data folder [env: PYMUSIC_DIR] [default: .pymusic]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// For the operator's commands: any deployment's gateway, with PYMUSIC_ADMIN_PASSWORD [env: PYMUSIC_URL]
    #[arg(long, global = true)]
    url: Option<String>,
}

impl Target {
    /// For a command that works on any deployment.
    pub fn deployment(&self) -> Result<Deployment> {
        let mut deployment = match self.remote()? {
            Some(deployment) => deployment,
            None => Stack::running(&self.folder()?)?.deployment(),
        };
        // A hint must repeat the flag, or the command that it suggests would reach another system.
        if self.url.is_some() {
            deployment.cli += &format!(" --url {}", quoted(&deployment.gateway));
        } else if let Some(dir) = &self.dir {
            deployment.cli += &format!(" --dir {}", quoted(&dir.to_string_lossy()));
        }
        Ok(deployment)
    }

    /// The deployment that a URL names, or `None` if the user means a folder.
    pub fn remote(&self) -> Result<Option<Deployment>> {
        let (source, url) = match (&self.url, &self.dir) {
            (Some(url), dir) => {
                ensure!(dir.is_none(), "--url and --dir name two systems: leave one of them out");
                ("--url", Some(url.clone()))
            }
            (None, Some(_)) => return Ok(None),
            (None, None) => ("PYMUSIC_URL", settings::optional("PYMUSIC_URL")?),
        };
        let Some(url) = url else { return Ok(None) };
        let password = settings::optional("PYMUSIC_ADMIN_PASSWORD")?;
        Deployment::new(&url, password).map(Some).with_context(|| format!("{source} is not valid"))
    }

    /// For a command such as `kill`, which someone who has set `PYMUSIC_URL` may expect to reach that deployment.
    pub fn folder_with_notice(&self) -> Result<PathBuf> {
        let folder = self.folder()?;
        if self.dir.is_none() && !matches!(settings::optional::<String>("PYMUSIC_URL"), Ok(None)) {
            eprintln!("PYMUSIC_URL is not used: this command works on the stack in {}.", folder.display());
        }
        Ok(folder)
    }

    pub fn folder(&self) -> Result<PathBuf> {
        self.refuse_url()?;
        let variable = env::var_os("PYMUSIC_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        Ok(std::path::absolute(self.dir.clone().or(variable).unwrap_or(".pymusic".into()))?)
    }

    pub fn refuse_url(&self) -> Result<()> {
        ensure!(self.url.is_none(), "this command works only on this machine, so it takes no --url");
        Ok(())
    }
}
