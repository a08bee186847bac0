//! Fetches the facts that a service gives for one of its queries.

use std::io::{BufRead, BufReader, Seek, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use facts::{Fact, Line};
use operator::{Client, Refusal};
use reqwest::Method;
use tempfile::SpooledTempFile;
use tokio::time::timeout;

/// A service sends a heartbeat every five seconds, however slow its query.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A longer reply goes to a temporary file that has no name.
const IN_MEMORY_BYTES: usize = 4 * 1024 * 1024;

/// The error that fails one check. Any other error, such as a gateway that is down, ends the audit.
#[derive(Debug, thiserror::Error)]
#[error("{service} cannot answer `{query}`: {cause}")]
pub struct NoAnswer {
    service: String,
    query: &'static str,
    cause: String,
}

/// One query's facts, sorted by id.
pub struct Answer {
    lines: std::io::Lines<BufReader<SpooledTempFile>>,
    service: String,
    query: &'static str,
}

impl Answer {
    /// Downloads the whole reply first. If we read it only as fast as a merge needs it, it would sit unread while
    /// the other service's query runs, and a load balancer would close it.
    pub async fn fetch(admin: &Client, service: &str, query: &'static str) -> Result<Self> {
        let request = admin.request(Method::GET, &format!("/admin/audit/{service}/{query}"));
        let mut reply = admin.open(request).await.map_err(NoAnswer::if_refused(service, query))?;
        let mut file = SpooledTempFile::new(IN_MEMORY_BYTES);
        // A reply that breaks off or falls silent has no last line, which `next` reports.
        while let Ok(Ok(Some(chunk))) = timeout(READ_TIMEOUT, reply.chunk()).await {
            file.write_all(&chunk).context("cannot write a temporary file. TMPDIR says where it goes")?;
        }
        file.rewind()?;
        Ok(Self { lines: BufReader::new(file).lines(), service: service.into(), query })
    }

    /// The next fact. Once it has returned `None`, it must not be called again.
    pub fn next(&mut self) -> Result<Option<Fact>> {
        let cause = loop {
            match self.lines.next().and_then(|line| serde_json::from_str(&line.ok()?).ok()) {
                Some(Line::Fact(fact)) => return Ok(Some(fact)),
                Some(Line::Heartbeat) => {}
                Some(Line::End) => return Ok(None),
                Some(Line::Failed(cause)) => break cause,
                None => break "its reply broke off".into(),
            }
        };
        Err(NoAnswer { service: self.service.clone(), query: self.query, cause }.into())
    }
}

impl NoAnswer {
    /// The console refuses a call when the service behind it is down, is unknown or lacks the query.
    pub fn if_refused(service: &str, query: &'static str) -> impl FnOnce(anyhow::Error) -> anyhow::Error {
        move |error| match Refusal::status_of(&error) {
            Some(_) => Self { service: service.into(), query, cause: error.to_string() }.into(),
            None => error,
        }
    }
}
