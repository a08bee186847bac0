//! A request's body, which is refused as soon as it is known to be too large.

use axum::body::{BodyDataStream, Bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use futures::TryStreamExt;
use headers::{ContentLength, HeaderMapExt};
use runtime::{Error, Result};

const MEGABYTE: u64 = 1024 * 1024;

pub struct Limited {
    chunks: BodyDataStream,
    megabytes: u64,
    pub(crate) received: u64,
}

impl Limited {
    pub fn new(request: Request, megabytes: u64) -> Result<Self> {
        let announced = request.headers().typed_get().map_or(0, |ContentLength(length)| length);
        let body = Self { chunks: request.into_body().into_data_stream(), megabytes, received: 0 };
        body.check(announced)?;
        Ok(body)
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let broken =
            |_| Error::Refused(StatusCode::BAD_REQUEST, "The upload broke off before its end.".into());
        let chunk = self.chunks.try_next().await.map_err(broken)?;
        self.received += chunk.as_ref().map_or(0, Bytes::len) as u64;
        self.check(self.received)?;
        Ok(chunk)
    }

    fn check(&self, length: u64) -> Result<()> {
        if length > self.megabytes * MEGABYTE {
            let detail = format!("The file is larger than {} MB.", self.megabytes);
            return Err(Error::Refused(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        Ok(())
    }
}
