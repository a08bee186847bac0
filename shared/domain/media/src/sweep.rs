//! Removes the files that nobody owns: replaced ones, refused ones, and those that a crash left.

use std::time::Duration;

use runtime::Result;
use sqlx::PgExecutor;
use tracing::warn;
use uuid::Uuid;

use crate::Media;

/// Each upload cleans up after itself, so the timer finds only what a crash or an outage left.
pub(crate) const EVERY: Duration = Duration::from_secs(600);
/// Enough for the largest file on a slow line. After that, an unfinished upload counts as abandoned.
const LONGEST_UPLOAD: Duration = Duration::from_secs(6 * 3600);

impl Media {
    /// Marks these owners' files for the next sweep.
    pub async fn release(db: impl PgExecutor<'_>, owner_ids: &[Uuid]) -> Result<()> {
        sqlx::query(
            "update media_files set owner_id = null, expires_at = '-infinity' where owner_id = any($1)",
        )
        .bind(owner_ids)
        .execute(db)
        .await?;
        Ok(())
    }

    /// Removes every file that has expired. Replicas can do this side by side.
    pub async fn sweep(&self) -> anyhow::Result<()> {
        // The lock waits for an upload that is being attached in its last moment.
        let expired = sqlx::query_scalar(
            "select key from media_files where expires_at <= now() order by key for share",
        );
        for key in expired.fetch_all(&self.db).await? {
            self.store.remove(key).await?;
            sqlx::query("delete from media_files where key = $1").bind(key).execute(&self.db).await?;
        }
        Ok(())
    }

    /// Records a file before its first byte is written.
    pub(crate) async fn record_unowned(&self, key: Uuid) -> Result<Cleanup> {
        sqlx::query("insert into media_files (key, expires_at) values ($1, now() + $2)")
            .bind(key)
            .bind(LONGEST_UPLOAD)
            .execute(&self.db)
            .await?;
        Ok(Cleanup { media: self.clone(), key })
    }

    /// Only the table can say whether the file has an owner: a caller whose connection broke during the commit does not
    /// know.
    async fn discard_unless_owned(&self, key: Uuid) -> anyhow::Result<()> {
        sqlx::query("update media_files set expires_at = '-infinity' where key = $1 and owner_id is null")
            .bind(key)
            .execute(&self.db)
            .await?;
        self.sweep().await
    }
}

/// When an upload ends, this removes its file, or else the file that it replaced.
pub(crate) struct Cleanup {
    media: Media,
    key: Uuid,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let (media, key) = (self.media.clone(), self.key);
        tokio::spawn(async move {
            if let Err(error) = media.discard_unless_owned(key).await {
                warn!("cannot clean up after an upload, so a later sweep will: {error:#}");
            }
        });
    }
}
