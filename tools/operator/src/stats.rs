//! `pymusic stats rebuild`: counts the artists' statistics again, and waits for the swap.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use contracts::operations::Rebuild;

use crate::Deployment;

const PATH: &str = "/admin/stats/rebuild";
const POLL_PERIOD: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Stats {
    /// Count them again from the first event, while reads go on
    Rebuild,
}

impl Stats {
    pub async fn run(self, deployment: &Deployment) -> Result<()> {
        let admin = deployment.admin().await?;
        let mut rebuild: Rebuild = admin.post(PATH, &()).await?;
        let new = rebuild.filling.unwrap_or(rebuild.live);
        println!("Filling generation {new} from the topics. It goes on if you stop this command.");
        while rebuild.filling == Some(new) {
            ensure!(
                rebuild.dead_letters == 0,
                "generation {new} goes live once its dead letters are replayed or discarded: see `{} dead-letters`",
                deployment.cli
            );
            tokio::time::sleep(POLL_PERIOD).await;
            rebuild = admin.get(PATH).await.context("lost sight of the rebuild, which goes on")?;
        }
        ensure!(
            rebuild.live >= new,
            "the rebuild was abandoned, because Kafka no longer has every event. The statistics stay as they were"
        );
        println!("Generation {new} is live.");
        Ok(())
    }
}
