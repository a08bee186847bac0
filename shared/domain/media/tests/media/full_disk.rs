//! A disk that fills up in the middle of an upload.

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use futures::stream::BoxStream;
use media::{Kind, Store, melody};
use object_store::path::Path;
use object_store::*;

use crate::world::{MP3, World, refusal};

/// More than one part, so that some of the file is on the disk when it fills.
const ROOM: usize = 6 << 20;

#[tokio::test]
async fn a_full_disk_refuses_the_upload_and_loses_nothing() {
    let world = World::with(|store| Store { objects: Arc::new(SmallDisk(store.objects)), ..store }).await;
    world.upload(Kind::Audio, MP3).await.unwrap();

    // The first fails on its last part, and the second with more to come.
    for megabytes in [7, 30] {
        let chunks = std::iter::repeat_n(vec![0; 1 << 20], megabytes).map(io::Result::Ok);
        let outcome =
            world.upload(Kind::Audio, axum::body::Body::from_stream(futures::stream::iter(chunks))).await;
        assert_eq!(refusal(outcome), (507, "The file store is full. Nothing was changed.".into()));
        world.holds_only(MP3).await;
    }

    let smaller = melody("Smaller", 1);
    world.upload(Kind::Audio, smaller.clone()).await.unwrap();
    world.holds_only(&smaller).await;
}

/// The real folder, where a write past [`ROOM`] fails as the operating system would fail it.
#[derive(Debug)]
struct SmallDisk(Arc<dyn ObjectStore>);

#[derive(Debug)]
struct Filling {
    upload: Box<dyn MultipartUpload>,
    written: usize,
}

#[async_trait]
impl MultipartUpload for Filling {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.written += part.content_length();
        if self.written <= ROOM {
            return self.upload.put_part(part);
        }
        let source = io::Error::from(io::ErrorKind::StorageFull).into();
        Box::pin(async { Err(Error::Generic { store: "small disk", source }) })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.upload.complete().await
    }

    async fn abort(&mut self) -> Result<()> {
        self.upload.abort().await
    }
}

#[async_trait]
impl ObjectStore for SmallDisk {
    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Filling { upload: self.0.put_multipart_opts(path, options).await?, written: 0 }))
    }

    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.0.put_opts(path, payload, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}

impl fmt::Display for SmallDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
