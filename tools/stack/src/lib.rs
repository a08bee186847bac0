//! A whole Py.Music with a data folder: how it is set up, whether `pymusic up` or Compose runs it.

pub mod compose;
mod databases;
mod gateway;
mod local;
mod sample;
mod secrets;
mod status;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroU32;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use operator::{ADMIN_EMAIL, Deployment, SignIn};
use serde::{Deserialize, Serialize};

pub use local::{Control, Logs, Up, down, quoted};
use secrets::Secrets;

const FILE: &str = "stack.json";

/// Where everything is, as `pymusic status --json` prints it. Every other command starts from this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stack {
    /// Whether the start is complete, sample data included.
    pub ready: bool,
    pub dir: PathBuf,
    pub gateway: String,
    /// What `--rate-limit` has put in place of the gateway's limits.
    pub rate_limit: Option<NonZeroU32>,
    pub admin: SignIn,
    pub kafka: String,
    /// The URL of a role that can create databases.
    pub postgres: String,
    /// Each service's own URL for its database.
    pub databases: BTreeMap<String, String>,
    /// A folder of `.eml` files, the URL of the mail viewer, or nothing with the user's own mail server.
    pub mail: Option<String>,
    /// The two listeners of each replica.
    pub public: BTreeMap<String, Vec<String>>,
    pub internal: BTreeMap<String, Vec<String>>,
    pub gateway_token: String,
    pub internal_token: String,
    /// The ids of the processes that run.
    pub processes: BTreeMap<String, Vec<u32>>,
    pub paused: Vec<u32>,
    /// Where `pymusic up` takes commands such as `kill`. Compose has no such thing.
    pub supervisor: Option<String>,
}

impl Stack {
    /// A stack with these servers and secrets, and no services yet.
    fn new(dir: &Path, gateway: String, postgres: String, kafka: String, secrets: &Secrets) -> Result<Self> {
        Ok(Self {
            dir: dir.into(),
            gateway,
            admin: SignIn { email: ADMIN_EMAIL.into(), password: secrets.get("PYMUSIC_ADMIN_PASSWORD")? },
            kafka,
            databases: databases::urls(&postgres, secrets)?,
            postgres,
            gateway_token: secrets.get("PYMUSIC_GATEWAY_TOKEN")?,
            internal_token: secrets.get("PYMUSIC_INTERNAL_TOKEN")?,
            ..Self::default()
        })
    }

    /// The stack that runs in `dir`.
    pub fn running(dir: &Path) -> Result<Self> {
        let saved = fs::read(dir.join(FILE)).ok().and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        // A supervisor that was killed leaves its file behind.
        let stack =
            saved.filter(|stack| stack.supervisor.is_none() || crate::local::supervisor_of(dir).is_some());
        stack.with_context(|| {
            format!(
                "no stack runs in {}: start one with `pymusic up`, or name its folder with --dir. \
                 The operator's commands also take --url",
                dir.display()
            )
        })
    }

    pub fn deployment(&self) -> Deployment {
        let admin_password = Some(self.admin.password.clone());
        Deployment { gateway: self.gateway.clone(), admin_password, cli: "pymusic".into() }
    }

    pub fn save(&self) -> Result<()> {
        write_private(&self.dir.join(FILE), &serde_json::to_string_pretty(self)?)
    }

    /// Removes what [`Stack::save`] wrote, and says whether it was there.
    pub fn forget(dir: &Path) -> bool {
        fs::remove_file(dir.join(FILE)).is_ok()
    }
}

/// The first things to try, for someone who reaches the gateway at `url` and the CLI as `cli`.
pub fn greeting(url: &str, cli: &str) -> String {
    format!(
        "\nPy.Music is ready at {url}\n\n  \
         A first call     curl {url}/home\n  \
         The API          {url}/docs\n  \
         The console      {url}/console\n  \
         Admin's sign-in  {cli} status\n"
    )
}

/// Writes a file that only its owner can read. A reader, or the next start after a crash, sees all of it or none.
pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_added_extension("draft");
    let write = || {
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
