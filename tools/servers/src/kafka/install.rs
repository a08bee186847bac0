//! Finding Java, and getting Kafka's jars.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use tokio::io::{AsyncBufReadExt, BufReader};

const VERSION: &str = "4.3.2";
const OLDEST_JAVA: u32 = 17;
const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";

/// The first Java that is new enough: that of `JAVA_HOME`, of `PATH`, or of Homebrew, which keeps it off `PATH`.
pub fn java() -> Result<PathBuf> {
    let home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin/java"));
    let homebrew =
        env::var_os("HOMEBREW_PREFIX").map(|prefix| Path::new(&prefix).join("opt/openjdk/bin/java"));
    let mut candidates = [home, Some("java".into()), homebrew].into_iter().flatten();
    candidates.find(|java| crate::major_version(java) >= Some(OLDEST_JAVA)).with_context(|| {
        format!(
            "Kafka needs Java {OLDEST_JAVA} or later, and none was found: \
             run `apt install default-jre-headless` or `brew install openjdk`, or set JAVA_HOME"
        )
    })
}

/// The folder of Kafka's jars: that of `KAFKA_HOME`, or one in the user's cache, filled on first use.
pub async fn libraries() -> Result<PathBuf> {
    if let Some(home) = env::var_os("KAFKA_HOME").filter(|home| !home.is_empty()) {
        let libraries = Path::new(&home).join("libs");
        ensure!(libraries.is_dir(), "KAFKA_HOME is set, but {} is not a folder", libraries.display());
        return Ok(std::path::absolute(libraries)?);
    }
    let fetched = jars(&format!("kafka-{VERSION}"), include_str!("pom.xml")).await;
    fetched.context("cannot get Apache Kafka; KAFKA_HOME can name an unpacked Kafka 4 instead")
}

/// A folder in the user's cache with all that `pom` depends on. The pom may use `${kafka.version}`.
pub async fn jars(name: &str, pom: &str) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is not set")?;
    let home = cache.join("pymusic").join(name);
    let libraries = home.join("libs");
    if !libraries.exists() {
        fs::create_dir_all(&home).with_context(|| format!("cannot create {}", home.display()))?;
        let lock = File::create(home.join("lock"))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        // Another process may have fetched them while this one waited.
        if !libraries.exists() {
            fetch(name, pom, &home).await?;
        }
    }
    Ok(libraries)
}

/// Maven does the fetching, so the user's mirrors and proxies apply. `libs` appears only once the download is complete.
async fn fetch(name: &str, pom: &str, home: &Path) -> Result<()> {
    eprintln!("Fetching {name} with Maven, once, into {}", home.display());
    let _ = fs::remove_dir_all(home.join("draft"));
    fs::write(home.join("pom.xml"), pom)?;
    let mut maven = tokio::process::Command::new("mvn")
        .args([
            "--batch-mode",
            "--strict-checksums",
            COPY_JARS,
            "-DincludeScope=runtime",
            "-DoutputDirectory=draft",
            // Java ignores HOME, and a container's user may have no other home for Maven's own downloads.
            "-Dmaven.repo.local=downloads",
        ])
        .arg(format!("-Dkafka.version={VERSION}"))
        .current_dir(home)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("Maven is needed: run `apt install maven` or `brew install maven`")?;

    let progress = ProgressBar::new_spinner();
    progress.enable_steady_tick(Duration::from_millis(100));
    let mut lines = BufReader::new(maven.stdout.take().context("Maven has no output")?).lines();
    let mut first_error = None;
    while let Some(line) = lines.next_line().await? {
        if line.contains("Downloaded from") {
            progress.inc(1);
            let file = line.split(' ').find_map(|word| Some(word.rsplit_once('/')?.1)).unwrap_or_default();
            progress.set_message(format!("{} files: {file}", progress.position()));
        } else if line.contains("[ERROR]") {
            first_error.get_or_insert(line);
        }
    }
    progress.finish_and_clear();
    ensure!(
        maven.wait().await?.success(),
        "Maven could not fetch {name}. Check the network.\n{}",
        first_error.unwrap_or_default()
    );
    fs::remove_dir_all(home.join("downloads"))?;
    Ok(fs::rename(home.join("draft"), home.join("libs"))?)
}
