//! `pymusic logs`: the processes' log files, merged by time.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;

const FOLLOW_PERIOD: Duration = Duration::from_millis(200);
/// Every program here begins an entry with the time in UTC, as in `2027-01-02T09:00:00.000`.
const TIME_LENGTH: usize = 23;

#[derive(Args)]
pub struct Logs {
    /// Services, replicas such as `podcasts.2`, `kafka` or `postgres` [default: all]
    names: Vec<String>,
    /// Keep showing new lines
    #[arg(long, short)]
    follow: bool,
    /// Begin with only the last N lines
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<usize>,
}

struct Log {
    label: String,
    file: BufReader<File>,
    /// The time of the latest entry. Its further lines, such as a stack trace, have no time of their own.
    time: String,
    unfinished: Vec<u8>,
}

impl Logs {
    pub fn run(self, dir: &Path) -> Result<()> {
        let mut logs = Vec::new();
        let files =
            fs::read_dir(dir.join("logs")).with_context(|| format!("{} has no logs", dir.display()))?;
        for entry in files {
            let path = entry?.path();
            let label = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let file = BufReader::new(File::open(path)?);
            logs.push(Log { label, file, time: String::new(), unfinished: Vec::new() });
        }
        for name in &self.names {
            let has_log = logs.iter().any(|log| log.is_of(name));
            ensure!(has_log, "there is no log of `{name}` in {}", dir.display());
        }
        logs.retain(|log| self.names.is_empty() || self.names.iter().any(|name| log.is_of(name)));
        match self.print(&mut logs) {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn print(mut self, logs: &mut [Log]) -> io::Result<()> {
        let width = logs.iter().map(|log| log.label.len()).max().unwrap_or(0);
        loop {
            let mut lines = Vec::new();
            for log in logs.iter_mut() {
                while let Some(line) = log.next_line()? {
                    lines.push((log.time.clone(), format!("{:width$} | {line}", log.label)));
                }
            }
            lines.sort_by(|(one, _), (other, _)| one.cmp(other));
            let skipped = self.tail.take().map_or(0, |tail| lines.len().saturating_sub(tail));
            lines.iter().skip(skipped).try_for_each(|(_, line)| io::stdout().write_all(line.as_bytes()))?;
            if !self.follow {
                return Ok(());
            }
            std::thread::sleep(FOLLOW_PERIOD);
        }
    }
}

impl Log {
    fn is_of(&self, name: &str) -> bool {
        self.label == name || self.label.split('.').next() == Some(name)
    }

    fn next_line(&mut self) -> io::Result<Option<String>> {
        self.file.read_until(b'\n', &mut self.unfinished)?;
        if !self.unfinished.ends_with(b"\n") {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned();
        if let Some(time) = line.get(..TIME_LENGTH).filter(|time| time.starts_with("20")) {
            // PostgreSQL has a space where the others have a T.
            self.time = time.replace(' ', "T");
        }
        Ok(Some(line))
    }
}
