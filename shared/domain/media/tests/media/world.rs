//! A store of one's own, and the steps that a service's handlers take with it.

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use media::{File, Kind, Media, Store};
use runtime::Result;
use tempfile::TempDir;
use testkit::{Database, eventually};
use uuid::Uuid;

pub const OWNER: Uuid = Uuid::from_u128(1);
pub const MP3: &[u8] = include_bytes!("files/tone.mp3");

pub struct World {
    pub db: Database,
    pub folder: TempDir,
    pub media: Media,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl World {
    pub async fn new() -> Self {
        Self::with(|store| store).await
    }

    pub async fn with(change: impl FnOnce(Store) -> Store) -> Self {
        let (db, folder) = (Database::new().await, TempDir::new().unwrap());
        let media = Media::new(&db.pool, change(Store::folder(folder.path().into()).unwrap())).await.unwrap();
        Self { db, folder, media }
    }

    pub async fn upload(&self, kind: Kind, body: impl Into<Body>) -> Result<File> {
        let upload = self.media.receive(kind, Request::new(body.into())).await?;
        let mut tx = self.db.pool.begin().await?;
        upload.attach(&mut tx, OWNER).await?;
        tx.commit().await?;
        Ok(upload.file)
    }

    pub async fn fetch(&self, method: &str, headers: &[(&str, &str)]) -> Reply {
        let request =
            headers.iter().fold(Request::builder(), |request, &(name, value)| request.header(name, value));
        let (request, ()) = request.method(method).body(()).unwrap().into_parts();
        let file = self.media.find(OWNER).await.unwrap().expect("a file");
        let (head, body) = self.media.serve(&file, &request).await.unwrap().into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap().into();
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    /// Waits until the folder and the table each hold this many files, whole or not.
    pub async fn holds(&self, count: usize) {
        let look = async || {
            let rows = sqlx::query("select from media_files").fetch_all(&self.db.pool).await.unwrap();
            (rows.len(), self.folder.path().read_dir().unwrap().count())
        };
        eventually(look, |seen| *seen == (count, count)).await;
    }

    pub async fn holds_only(&self, bytes: &[u8]) {
        self.holds(1).await;
        assert_eq!(self.fetch("GET", &[]).await.body, bytes);
    }
}

/// The status and the detail that a client would get.
#[track_caller]
pub fn refusal<T>(outcome: Result<T>) -> (u16, String) {
    let error = outcome.err().expect("a refusal");
    let detail = error.to_string();
    (error.into_response().status().as_u16(), detail)
}
