//! The backends to which requests go: the monolith and the services. Each backend has breakers of its own, so that
//! slow uploads to podcasts, say, cannot shut out its other requests.

use std::time::Duration;

use anyhow::Context;
use api::InnerTimeout;
use axum::body::Bytes;
use axum::http::{HeaderName, HeaderValue, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use proxy::{Body, Upstream};
use runtime::Service;
use settings::Urls;
use tokio::time::timeout;

pub type Response<B = Body> = axum::http::Response<B>;
pub type Forwarded<B = Body> = Result<Response<B>, proxy::Error>;

const SERVED_BY: HeaderName = HeaderName::from_static("x-served-by");

/// The monolith, or a service that takes over from it.
pub struct Side {
    pub name: &'static str,
    pub public: Urls,
    pub internal: Urls,
}

pub struct Backend {
    side: HeaderValue,
    upstream: Upstream,
    longest_wait: Duration,
}

impl Backend {
    /// `purpose` tells its breakers from those of the other backends for the same side.
    pub fn new(service: &mut Service, side: &Side, purpose: &str) -> anyhow::Result<Self> {
        let name = format!("{}/{purpose}", side.name);
        let upstream = Upstream::new(&name, side.public.to_vec(), proxy::Settings::default())
            .with_context(|| format!("{} is not valid", system::url_variable(side.name)))?;
        let watched = upstream.clone();
        service.breakers(move || {
            let states = watched.states().map(|(_, state)| state);
            (1..).map(|replica| format!("{name}.{replica}")).zip(states).collect()
        });
        Ok(Self { side: HeaderValue::from_static(side.name), upstream, longest_wait: Duration::MAX })
    }

    /// Gives up after `longest_wait`, even if the gateway's route allows more.
    pub fn waiting_at_most(self, longest_wait: Duration) -> Self {
        Self { longest_wait, ..self }
    }

    /// Streams both ways.
    pub async fn forward(&self, request: Request<impl Into<Body>>) -> Forwarded {
        Ok(self.send(request).await?.map(Body::from))
    }

    /// Reads the whole reply.
    pub async fn fetch(&self, request: Request<Bytes>) -> Forwarded<Bytes> {
        let InnerTimeout(wait) = InnerTimeout::of(request.headers());
        let (head, body) = self.send(request).await?.into_parts();
        let body = timeout(wait, body.collect()).await.map_err(|_| proxy::Error::TimedOut)?;
        Ok(Response::from_parts(head, body.map_err(proxy::Error::Broken)?.to_bytes()))
    }

    async fn send(&self, request: Request<impl Into<Body>>) -> Forwarded<Incoming> {
        let InnerTimeout(wait) = InnerTimeout::of(request.headers());
        let mut response = self.upstream.forward_with_timeout(request, wait.min(self.longest_wait)).await?;
        response.headers_mut().insert(SERVED_BY, self.side.clone());
        Ok(response)
    }
}
