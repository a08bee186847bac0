//! Where the bytes are kept: a folder, or an S3 bucket.

use std::error::Error as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, iter};

use anyhow::{Context, bail};
use axum::http::StatusCode;
use clap::Args;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use runtime::Error;
use tracing::warn;
use url::Url;
use uuid::Uuid;

/// The longest silence from S3. A limit on the whole call would cut off a listener in mid-episode.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// A client is waiting, and can retry for itself.
const RETRY_FOR: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct StoreSettings {
    #[arg(env = "PYMUSIC_AUDIO_URL")]
    audio_url: Url,
    #[arg(env = "PYMUSIC_S3_ENDPOINT")]
    s3_endpoint: Option<Url>,
    #[arg(env = "PYMUSIC_S3_ACCESS_KEY")]
    s3_access_key: Option<String>,
    #[arg(env = "PYMUSIC_S3_SECRET_KEY")]
    s3_secret_key: Option<String>,
    #[arg(env = "PYMUSIC_S3_REGION", default_value = "us-east-1")]
    s3_region: String,
}

#[derive(Clone)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// Set if the objects are files in a folder.
    pub folder: Option<PathBuf>,
}

impl Store {
    /// Takes `file:///FOLDER` or `s3://BUCKET[/PREFIX]`.
    pub fn open(settings: StoreSettings) -> anyhow::Result<Self> {
        let url = settings.audio_url.clone();
        match (url.scheme(), url.host_str(), url.to_file_path()) {
            ("file", None, Ok(folder)) => Self::folder(folder),
            ("s3", Some(bucket), _) => Self::bucket(bucket, url.path(), settings),
            _ => bail!("PYMUSIC_AUDIO_URL must be file:///FOLDER or s3://BUCKET"),
        }
    }

    pub fn folder(folder: PathBuf) -> anyhow::Result<Self> {
        fs::create_dir_all(&folder)
            .with_context(|| format!("PYMUSIC_AUDIO_URL: cannot create {}", folder.display()))?;
        let files = LocalFileSystem::new_with_prefix(&folder)?.with_fsync(true);
        Ok(Self { objects: Arc::new(files), folder: Some(folder) })
    }

    /// The endpoint and the keys are required. Without them the client would ask a cloud's metadata address.
    fn bucket(name: &str, prefix: &str, settings: StoreSettings) -> anyhow::Result<Self> {
        let endpoint = settings.s3_endpoint.context("PYMUSIC_S3_ENDPOINT is not set")?;
        let client = ClientOptions::new().with_timeout_disabled().with_read_timeout(READ_TIMEOUT);
        let bucket = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_endpoint(endpoint.as_str().trim_end_matches('/'))
            .with_access_key_id(settings.s3_access_key.context("PYMUSIC_S3_ACCESS_KEY is not set")?)
            .with_secret_access_key(settings.s3_secret_key.context("PYMUSIC_S3_SECRET_KEY is not set")?)
            .with_region(settings.s3_region)
            .with_client_options(client.with_allow_http(endpoint.scheme() == "http"))
            .with_retry(RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() })
            .build()?;
        Ok(Self { objects: Arc::new(PrefixStore::new(bucket, prefix)), folder: None })
    }

    /// Removes a file, whole or not. One that is gone already is no error.
    pub(crate) async fn remove(&self, key: Uuid) -> anyhow::Result<()> {
        if let Some(folder) = &self.folder {
            // What a killed process was still writing. `object_store` hides this name, and cannot delete it.
            match tokio::fs::remove_file(folder.join(format!("{key}#1"))).await {
                Err(error) if error.kind() != io::ErrorKind::NotFound => bail!(error),
                _ => {}
            }
        }
        match self.objects.delete(&path(key)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => bail!(error),
        }
    }
}

pub(crate) fn path(key: Uuid) -> Path {
    key.to_string().into()
}

/// The reply for a store that has failed.
pub(crate) fn failure(error: object_store::Error) -> Error {
    warn!(%error, "the file store failed");
    let is_full = iter::successors(error.source(), |&cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded));
    if is_full {
        let detail = "The file store is full. Nothing was changed.";
        return Error::Refused(StatusCode::INSUFFICIENT_STORAGE, detail.into());
    }
    Error::Unavailable("The file store is unavailable. Try again soon.".into())
}
