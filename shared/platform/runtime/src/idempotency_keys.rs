//! A service's table of idempotency keys.

use std::time::Duration;

use anyhow::Context;
use sqlx::PgPool;
use tokio::time::timeout;

use crate::{Service, retention};

/// The pause between rounds of pruning, and the longest that one may take. The next does what it left.
const PRUNE_PERIOD: Duration = Duration::from_secs(10 * 60);

impl Service {
    /// Creates the table. With `PYMUSIC_RETENTION_DAYS`, each key is forgotten that long after its outcome.
    pub async fn idempotency_keys(&mut self, db: &PgPool) -> anyhow::Result<()> {
        idempotency::migrate(db).await?;
        if let Some(age) = retention::from_env()? {
            self.every(PRUNE_PERIOD, db.clone(), move |db| prune(db, age));
        }
        Ok(())
    }
}

async fn prune(db: PgPool, age: Duration) -> anyhow::Result<()> {
    let pruned = timeout(PRUNE_PERIOD, idempotency::prune(&db, age)).await;
    pruned
        .context("pruning the idempotency keys took too long")?
        .context("cannot prune the idempotency keys")?;
    Ok(())
}
