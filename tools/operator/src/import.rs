//! `pymusic import`: brings in a podcast from its feed. The download happens here, because no service fetches a URL.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use contracts::MAX_FEED_MEGABYTES;
use contracts::operations::{ImportReport, Skipped};
use reqwest::Method;
use uuid::Uuid;

use crate::{Client, Deployment, SignIn};

/// A download fails once the feed's host has sent nothing for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: u64 = MAX_FEED_MEGABYTES * 1024 * 1024;

#[derive(Args)]
pub struct Import {
    /// The podcast's RSS feed
    #[arg(value_name = "FILE_OR_URL")]
    feed: String,
    /// Bring this show up to date, instead of making a new one
    #[arg(long, value_name = "ID")]
    show: Option<Uuid>,
    /// The e-mail address of the show's author, who is the admin unless this is given
    #[arg(long, requires = "password")]
    email: Option<String>,
    /// That user's password
    #[arg(long, env = "PYMUSIC_PASSWORD", hide_env_values = true)]
    password: Option<String>,
}

impl Import {
    pub async fn run(self, deployment: &Deployment) -> Result<()> {
        let author = match self.email.zip(self.password) {
            Some((email, password)) => {
                Client::visitor(&deployment.gateway)?.sign_in(&SignIn { email, password }).await?
            }
            None => deployment.admin().await?,
        };
        let feed = if self.feed.starts_with("http://") || self.feed.starts_with("https://") {
            download(&self.feed).await.context("cannot download the feed")?
        } else {
            read(&self.feed).with_context(|| format!("cannot read {}", self.feed))?
        };

        let request = author.request(Method::POST, "/podcasts-svc/imports").query(&[("show_id", self.show)]);
        let ImportReport { show_id, imported, updated, skipped } = author.send(request.body(feed)).await?;
        println!("Episodes  {imported} new, {updated} updated, {} skipped", skipped.len());
        for Skipped { item, title, reason } in skipped {
            println!("Skipped   item {item}, \"{title}\". {reason}");
        }
        println!("Show      {show_id}");
        println!("Feed      {}/podcasts-svc/shows/{show_id}/feed.xml", deployment.gateway);
        Ok(())
    }
}

fn read(path: &str) -> Result<Vec<u8>> {
    within_limit(std::fs::metadata(path)?.len())?;
    Ok(std::fs::read(path)?)
}

async fn download(url: &str) -> Result<Vec<u8>> {
    // Many podcast hosts refuse a client that gives no name.
    let client = reqwest::Client::builder().user_agent(concat!("pymusic/", env!("CARGO_PKG_VERSION")));
    let client = client.connect_timeout(READ_TIMEOUT).read_timeout(READ_TIMEOUT).build()?;
    let mut reply = client.get(url).send().await?.error_for_status()?;
    let mut feed = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        feed.extend_from_slice(&chunk);
        within_limit(feed.len() as u64)?;
    }
    Ok(feed)
}

fn within_limit(bytes: u64) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, "it is larger than {} MB", MAX_FEED_MEGABYTES);
    Ok(())
}
