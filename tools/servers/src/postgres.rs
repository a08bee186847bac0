//! A PostgreSQL server of our own, run from the system's binaries.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};
use sqlx::{Connection, PgConnection};

use crate::{Process, Signals, major_version};

const OLDEST_VERSION: u32 = 15;
/// A paused server accepts a connection and then says nothing.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// SIGTERM would wait for every client to leave, and SIGKILL would leak shared memory.
const SIGNALS: Signals = Signals { graceful: Signal::SIGINT, immediate: Signal::SIGQUIT };
/// A UTF-8 locale, so that `lower()` and searches work on letters outside ASCII too.
const LOCALE: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };

/// `pg_hba.conf`. It has no `replication` line: logical replication needs none, and physical replication would let
/// one service read every database.
const ACCESS: &str = "host all all 127.0.0.1/32 scram-sha-256\n";

const SETTINGS: &[&str] = &[
    "listen_addresses=127.0.0.1",
    // A socket's path is limited to about 100 bytes, which a deep folder exceeds.
    "unix_socket_directories=",
    // Every replica of every service has a pool.
    "max_connections=600",
    // For the outbox's CDC relay.
    "wal_level=logical",
    "max_replication_slots=50",
    "max_wal_senders=50",
    // A relay that stays away loses its slot before the disk fills.
    "max_slot_wal_keep_size=1GB",
    // For the strangler's two-phase commit.
    "max_prepared_transactions=20",
    "log_checkpoints=off",
    "log_timezone=UTC",
    "timezone=UTC",
];

/// A server's folder, port and superuser. It can be started any number of times.
pub struct Postgres {
    binaries: PathBuf,
    dir: PathBuf,
    log: PathBuf,
    port: u16,
    password: String,
    /// PostgreSQL refuses to run as root. If we are root, it runs as this user.
    user: Option<User>,
    /// More settings, as `name=value`. They win over ours.
    pub settings: Vec<String>,
}

impl Postgres {
    /// Finds the binaries, and makes a cluster in `dir` unless it has one. `password` must be safe in a URL.
    pub async fn prepare(dir: &Path, log: &Path, port: u16, password: &str) -> Result<Self> {
        let made_by =
            fs::read_to_string(dir.join("data/PG_VERSION")).ok().and_then(|text| text.trim().parse().ok());
        let postgres = Self {
            binaries: find_binaries(made_by)?,
            dir: dir.into(),
            log: log.into(),
            port,
            password: password.into(),
            user: unprivileged_user()?,
            settings: Vec::new(),
        };
        if made_by.is_none() {
            postgres.make_cluster().await?;
        }
        Ok(postgres)
    }

    pub fn spawn(&self) -> Result<Process> {
        // A killed server leaves its id here, and PostgreSQL will not start if another process has that id by now.
        // Removing the file is safe: shared memory still keeps a second server off the same data.
        let _ = fs::remove_file(self.dir.join("data/postmaster.pid"));
        let (mut command, dir) = self.command("postgres")?;
        command.arg("-D").arg(dir.join("data")).args(["-p", &self.port.to_string()]);
        for setting in SETTINGS.iter().copied().chain(self.settings.iter().map(String::as_str)) {
            command.args(["-c", setting]);
        }
        Process::spawn("postgres", command, &self.log, SIGNALS)
    }

    /// The superuser's URL for a database.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/{database}", self.password, self.port)
    }

    pub async fn is_ready(&self) -> bool {
        let url = self.url("postgres");
        let probe = async { PgConnection::connect(&url).await?.close().await };
        matches!(tokio::time::timeout(PROBE_TIMEOUT, probe).await, Ok(Ok(())))
    }

    /// Builds the cluster under a temporary name and then renames it, so an interrupted start leaves no half-made one.
    async fn make_cluster(&self) -> Result<()> {
        let (draft, password) = (self.dir.join("draft"), self.dir.join("password"));
        let _ = fs::remove_dir_all(&draft);
        fs::create_dir_all(&self.dir)?;
        fs::set_permissions(&self.dir, fs::Permissions::from_mode(0o700))?;
        fs::write(&password, &self.password)?;
        if let Some(user) = &self.user {
            for path in [&self.dir, &password] {
                chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
            }
        }

        let (mut command, dir) = self.command("initdb")?;
        command.args(["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--locale", LOCALE]);
        command.arg("--no-instructions").arg("--pwfile").arg(dir.join("password")).arg(dir.join("draft"));
        Process::spawn("initdb", command, &self.log, Signals::default())?.finish().await?;
        fs::remove_file(password)?;
        fs::write(draft.join("pg_hba.conf"), ACCESS)?;
        fs::rename(draft, self.dir.join("data"))?;
        Ok(File::open(&self.dir)?.sync_all()?)
    }

    /// A command for one of the binaries, and the path by which it reaches our folder.
    fn command(&self, program: &str) -> Result<(Command, PathBuf)> {
        let (mut command, mut dir) =
            (Command::new(self.binaries.join(program)), std::path::absolute(&self.dir)?);
        command.stdin(Stdio::null());
        if let Some(user) = &self.user {
            if cfg!(target_os = "linux") {
                // PostgreSQL's user may be barred from a folder above ours, such as /root. We open our folder and
                // pass it on as file descriptor 9, so no permissions have to change.
                command = Command::new("/bin/sh");
                command.args(["-c", r#"exec "$0" "$@" 9<&0 </dev/null"#]).arg(self.binaries.join(program));
                command.stdin(File::open(&dir)?);
                dir = "/proc/self/fd/9".into();
            }
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        // The user's PG* variables are meant for another server. On macOS it does not start without a locale.
        command.current_dir("/").env_clear().env("LC_ALL", LOCALE);
        Ok((command, dir))
    }
}

fn unprivileged_user() -> Result<Option<User>> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    user.context("PostgreSQL does not run as root, and there is no user `postgres` or `nobody`: add one")
        .map(Some)
}

/// The folder of the version that made the data, or of any that is new enough. `PATH` comes first.
fn find_binaries(made_by: Option<u32>) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let packaged = (OLDEST_VERSION..30).rev().flat_map(|version| {
        [
            format!("/usr/lib/postgresql/{version}/bin"),
            format!("/usr/pgsql-{version}/bin"),
            format!("/opt/homebrew/opt/postgresql@{version}/bin"),
            format!("/usr/local/opt/postgresql@{version}/bin"),
        ]
    });
    let suits = |version| made_by.map_or(version >= OLDEST_VERSION, |made_by| version == made_by);
    let mut folders = std::env::split_paths(&path).chain(packaged.map(PathBuf::from));
    let found = folders.find(|folder| major_version(&folder.join("initdb")).is_some_and(suits));
    found.with_context(|| match made_by {
        Some(version) => {
            format!("the data was made by PostgreSQL {version}, which is not installed: install it")
        }
        None => format!(
            "PostgreSQL {OLDEST_VERSION} or later is not installed: \
             run `apt install postgresql` or `brew install postgresql@18`, or put its `initdb` on PATH"
        ),
    })
}
