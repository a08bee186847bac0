//! Answers `GET` and `HEAD` for a file, with `ETag`, `Range` and `If-Range` as RFC 9110 describes them.

use std::io::SeekFrom;
use std::ops::Range;

use anyhow::Context;
use axum::body::{Body, Bytes};
use axum::http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, IF_RANGE, RANGE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use headers::{HeaderMapExt, IfNoneMatch};
use object_store::{GetOptions, GetResultPayload};
use runtime::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::ReaderStream;
use uuid::Uuid;

use crate::store::{failure, path};
use crate::{File, Media};

/// Each read of a local file is a trip to another thread, and `object_store` would make one for every 8 KB.
const READ_BYTES: usize = 64 * 1024;

impl Media {
    pub async fn serve(&self, file: &File, request: &Parts) -> Result<Response> {
        let read = async |range| self.read(file.key, range).await;
        respond(request, file.key, &file.content_type, file.length as u64, read).await
    }

    async fn read(&self, key: Uuid, range: Range<u64>) -> Result<Body> {
        let options = GetOptions::new().with_range(Some(range.clone()));
        let found = self.store.objects.get_opts(&path(key), options).await.map_err(failure)?;
        Ok(match found.payload {
            GetResultPayload::Stream(stream) => Body::from_stream(stream),
            GetResultPayload::File(file, _) => {
                let mut file = tokio::fs::File::from_std(file);
                file.seek(SeekFrom::Start(range.start)).await.context("cannot seek in a stored file")?;
                Body::from_stream(ReaderStream::with_capacity(file.take(range.end - range.start), READ_BYTES))
            }
        })
    }
}

/// The same for a file that is in memory, such as a feed.
pub async fn serve_bytes(bytes: Bytes, content_type: &str, request: &Parts) -> Result<Response> {
    let version = Uuid::new_v5(&Uuid::nil(), &bytes);
    let length = bytes.len() as u64;
    let read =
        async move |range: Range<u64>| Ok(bytes.slice(range.start as usize..range.end as usize).into());
    respond(request, version, content_type, length, read).await
}

async fn respond<F: Future<Output = Result<Body>>>(
    request: &Parts,
    version: Uuid,
    content_type: &str,
    length: u64,
    read: impl FnOnce(Range<u64>) -> F,
) -> Result<Response> {
    let etag = format!("\"{}\"", version.simple());
    // A cache must ask each time: the file may have been replaced, or closed to this listener.
    let validators = [(ETAG, &*etag), (CACHE_CONTROL, "no-cache"), (ACCEPT_RANGES, "bytes")];
    let cached = request.headers.typed_get::<IfNoneMatch>().zip(etag.parse().ok());
    if cached.is_some_and(|(cached, etag)| !cached.precondition_passes(&etag)) {
        return Ok((StatusCode::NOT_MODIFIED, validators).into_response());
    }

    // A player that holds part of an older file gets the whole new one, never a piece to join to it.
    let is_same_file = request.headers.get(IF_RANGE).is_none_or(|held| *held == etag);
    let asked = request.headers.get(RANGE).filter(|_| is_same_file);
    let part = asked.and_then(|asked| byte_range(asked.to_str().ok()?, length));
    if part.as_ref().is_some_and(Range::is_empty) {
        let detail = format!("The range lies outside the file, which has {length} bytes.");
        let refusal = Error::Refused(StatusCode::RANGE_NOT_SATISFIABLE, detail);
        return Ok(([(CONTENT_RANGE, format!("bytes */{length}"))], refusal).into_response());
    }

    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let position = part
        .as_ref()
        .map(|part| [(CONTENT_RANGE, format!("bytes {}-{}/{length}", part.start, part.end - 1))]);
    let range = part.unwrap_or(0..length);
    let size = (range.end - range.start).to_string();
    let about = [(CONTENT_TYPE, content_type), (CONTENT_LENGTH, &size), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let body = if request.method == Method::HEAD { Body::empty() } else { read(range).await? };
    Ok((status, validators, about, position, body).into_response())
}

/// The bytes that a `Range` asks for, cut to the file. A malformed one, or a list of several, is ignored.
/// `headers::Range` is not used because it drops a suffix that is longer than the file, where RFC 9110 serves it all.
fn byte_range(header: &str, length: u64) -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().ok();
    match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", count) => Some(length.saturating_sub(number(count)?)..length),
        (first, "") => Some(number(first)?..length),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then_some(first..last.saturating_add(1).min(length))
        }
    }
}
