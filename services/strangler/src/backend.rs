//! The ways to the monolith and the services. Each has its own breakers, so a slow one cannot shut another.

use std::time::Duration;

use anyhow::Context;
use axum::body::Bytes;
use axum::http::{HeaderName, HeaderValue, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use proxy::{Body, Upstream};
use runtime::{Service, settings};
use tokio::time::timeout;

pub type Response<B = Body> = axum::http::Response<B>;
pub type Answer<B = Body> = Result<Response<B>, proxy::Error>;

/// Under the gateway's ten seconds, so that a hung service opens our breaker and not the gateway's.
pub const USUAL: Duration = Duration::from_secs(8);
/// Leaves time to ask the monolith instead.
pub const TRIAL: Duration = Duration::from_secs(1);
/// A large upload is written to disk, or a long feed imported, before the reply starts.
pub const UPLOAD: Duration = Duration::from_secs(55);

const SERVED_BY: HeaderName = HeaderName::from_static("x-served-by");

pub struct Way {
    side: HeaderValue,
    upstream: Upstream,
}

impl Way {
    /// `purpose` tells its breakers from those of other ways to the same side.
    pub fn new(
        service: &mut Service,
        side: &'static str,
        purpose: &str,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let setting = format!("PYMUSIC_{}_URL", side.to_uppercase());
        let name = format!("{side}/{purpose}");
        let upstream =
            Upstream::new(&name, settings::urls(&setting)?, proxy::Settings { timeout, ..<_>::default() })
                .with_context(|| format!("{setting} is not valid"))?;
        let watched = upstream.clone();
        service.breakers(move || {
            watched
                .states()
                .zip(1..)
                .map(|((_, state), replica)| (format!("{name}.{replica}"), state))
                .collect()
        });
        Ok(Self { side: HeaderValue::from_static(side), upstream })
    }

    /// Streams both ways.
    pub async fn forward(&self, request: Request<impl Into<Body>>) -> Answer {
        Ok(self.send(request).await?.map(Body::from))
    }

    /// Reads the whole reply.
    pub async fn fetch(&self, request: Request<Bytes>) -> Answer<Bytes> {
        let (head, body) = self.send(request).await?.into_parts();
        let body = timeout(USUAL, body.collect()).await.map_err(|_| proxy::Error::TimedOut)?;
        Ok(Response::from_parts(head, body.map_err(proxy::Error::Broken)?.to_bytes()))
    }

    async fn send(&self, request: Request<impl Into<Body>>) -> Answer<Incoming> {
        let mut response = self.upstream.forward(request).await?;
        response.headers_mut().insert(SERVED_BY, self.side.clone());
        Ok(response)
    }
}
