//! The ways to the monolith and the services. Each has its own breakers, so a slow one cannot shut another.

use std::time::Duration;

use anyhow::Context;
use axum::http::{HeaderName, HeaderValue, Request};
use proxy::{Body, Upstream};
use runtime::{Service, settings};

pub type Response = axum::http::Response<Body>;

/// Under the gateway's ten seconds, so that a hung service opens our breaker and not the gateway's.
pub const USUAL: Duration = Duration::from_secs(8);
/// A large upload is written to disk, or a long feed imported, before the reply starts.
pub const UPLOAD: Duration = Duration::from_secs(55);

const SERVED_BY: HeaderName = HeaderName::from_static("x-served-by");

pub struct Way {
    side: &'static str,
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
        Ok(Self { side, upstream })
    }

    /// The reply names the side that it came from.
    pub async fn forward(&self, request: Request<impl Into<Body>>) -> Result<Response, proxy::Error> {
        let mut response = self.upstream.forward(request).await?.map(Body::from);
        response.headers_mut().insert(SERVED_BY, HeaderValue::from_static(self.side));
        Ok(response)
    }
}
