//! Streams a request's body into the store, and gives the file to its owner in the caller's transaction.

use anyhow::Context;
use axum::extract::Request;
use axum::http::StatusCode;
use object_store::{ObjectStoreExt, WriteMultipart};
use runtime::{Error, Result, Tx};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::store::{failure, path};
use crate::{File, Kind, Limited, Media, format, sweep};

/// The least that S3 takes. One part fills while the one before it is written.
const PART_BYTES: usize = 5 * 1024 * 1024;

/// The file's bytes, as they are.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct FileBytes(pub Vec<u8>);

/// A file that is whole, checked and stored. Unless it is attached and committed, dropping this removes it.
pub struct Upload {
    pub file: File,
    _cleanup: sweep::Cleanup,
}

impl Media {
    /// Stores the request's body in flat memory, and reads its type and duration.
    pub async fn receive(&self, kind: Kind, request: Request) -> Result<Upload> {
        let body = Limited::new(request, kind.max_megabytes())?;
        let permit = self.uploads.enter().await?;
        let media = self.clone();
        // A handler is dropped when its client leaves. This task goes on, and aborts the upload properly.
        let upload = tokio::spawn(async move {
            let _permit = permit;
            let key = Uuid::now_v7();
            let cleanup = media.record_unowned(key).await?;
            let length = media.write(key, body).await?;
            let file = format::identify(kind, &media.store, key, length).await?;
            Ok(Upload { file, _cleanup: cleanup })
        });
        upload.await.context("the upload panicked")?
    }

    async fn write(&self, key: Uuid, mut body: Limited) -> Result<u64> {
        let first = body.next().await?;
        let first = first.ok_or(Error::Invalid("The body is empty. Send the file's bytes.".into()))?;
        let parts = self.store.objects.put_multipart(&path(key)).await.map_err(failure)?;
        let mut writer = WriteMultipart::new_with_chunk_size(parts, PART_BYTES);
        writer.write(&first);
        let copied = async {
            while let Some(chunk) = body.next().await? {
                writer.wait_for_capacity(2).await.map_err(failure)?;
                writer.write(&chunk);
            }
            Ok(())
        };
        if let Err(error) = copied.await {
            // The first error is the one to report, and `failure` logs a second.
            let _ = writer.abort().await.map_err(failure);
            return Err(error);
        }
        writer.finish().await.map_err(failure)?;
        Ok(body.received)
    }
}

impl Upload {
    /// Makes this the owner's file. The one that it replaces is removed after the commit.
    pub async fn attach(&self, tx: &mut Tx, owner_id: Uuid) -> Result<()> {
        // Two uploads for one owner take turns, so that the later one sees the file that it replaces.
        let lock = sqlx::query("select pg_advisory_xact_lock(hashtextextended('media ' || $1, 0))");
        lock.bind(owner_id).execute(&mut **tx).await?;
        Media::release(&mut **tx, &[owner_id]).await?;
        let attached = sqlx::query(
            "update media_files
             set owner_id = $2, expires_at = null, content_type = $3, length = $4, duration_seconds = $5
             where key = $1 and expires_at > clock_timestamp()",
        )
        .bind(self.file.key)
        .bind(owner_id)
        .bind(&self.file.content_type)
        .bind(self.file.length)
        .bind(self.file.duration_seconds)
        .execute(&mut **tx)
        .await?;
        if attached.rows_affected() == 0 {
            return Err(Error::Refused(StatusCode::REQUEST_TIMEOUT, "The upload took too long.".into()));
        }
        Ok(())
    }
}
