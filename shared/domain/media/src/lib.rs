//! Stores uploaded audio and pictures, and serves them with ranges.
//!
//! A handler calls [`Media::receive`], then [`Upload::attach`] in its own transaction. Until that commits, the
//! owner keeps its old file, and whatever goes wrong removes the new one. [`Media::serve`] plays it back.

mod format;
mod limited;
mod melody;
mod playback;
mod store;
mod sweep;
mod upload;

use std::sync::Arc;
use std::time::Duration;

use breaker::Bulkhead;
use runtime::{Result, Service};
use serde::Serialize;
use sqlx::{FromRow, PgPool};
use utoipa::ToSchema;
use uuid::Uuid;

pub use format::{Kind, extension};
pub use limited::Limited;
pub use melody::melody;
pub use playback::serve_bytes;
pub use store::{Store, StoreSettings};
pub use upload::{FileBytes, Upload};

/// Each upload holds up to two parts in memory, so this bounds what they take together.
const MAX_UPLOADS: usize = 32;

/// One service's files: the bytes are in a [`Store`], and the table `media_files` says whose they are.
#[derive(Clone)]
pub struct Media {
    db: PgPool,
    store: Store,
    uploads: Arc<Bulkhead>,
}

/// A stored file, as read from its bytes.
#[derive(Clone, Debug, Serialize, FromRow, ToSchema)]
pub struct File {
    #[serde(skip)]
    pub key: Uuid,
    #[schema(example = "audio/mpeg")]
    pub content_type: String,
    /// In bytes.
    pub length: i64,
    /// It is null for a picture, and for audio that does not state it.
    pub duration_seconds: Option<i32>,
}

impl Media {
    /// Like [`Media::new`], and has the service remove the files that nothing owns.
    pub async fn start(service: &mut Service, db: &PgPool, store: Store) -> anyhow::Result<Self> {
        let media = Self::new(db, store).await?;
        service.every("sweep-files", sweep::EVERY, media.clone(), async |media| media.sweep().await);
        Ok(media)
    }

    /// Creates or updates the table `media_files`.
    pub async fn new(db: &PgPool, store: Store) -> anyhow::Result<Self> {
        pg::migrator::run(db, pg::migrator::recorded_in("_media_migrations", sqlx::migrate!())).await?;
        Ok(Self {
            db: db.clone(),
            store,
            uploads: Bulkhead::new("uploads", MAX_UPLOADS, Duration::ZERO).into(),
        })
    }

    /// The file that this episode, show or track has.
    pub async fn find(&self, owner_id: Uuid) -> Result<Option<File>> {
        let file = sqlx::query_as("select * from media_files where owner_id = $1").bind(owner_id);
        Ok(file.fetch_optional(&self.db).await?)
    }
}
