//! The breaker as a `tower` layer.

use std::pin::Pin;
use std::task::{Context, Poll};

use tower::{BoxError, Layer, Service, ServiceExt};

use crate::Breaker;

impl Breaker {
    /// This breaker as a layer. `is_failure` is given each `Result` of the inner service.
    pub fn layer<F>(&self, is_failure: F) -> BreakerLayer<F> {
        BreakerLayer { breaker: self.clone(), is_failure }
    }
}

/// Made by [`Breaker::layer`].
#[derive(Clone, Debug)]
pub struct BreakerLayer<F> {
    breaker: Breaker,
    is_failure: F,
}

impl<S, F: Clone> Layer<S> for BreakerLayer<F> {
    type Service = Guarded<S, F>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded { inner, layer: self.clone() }
    }
}

/// A service behind a breaker. A refusal is an error that downcasts to [`Refused`](crate::Refused).
#[derive(Clone, Debug)]
pub struct Guarded<S, F> {
    inner: S,
    layer: BreakerLayer<F>,
}

impl<S, F, Request> Service<Request> for Guarded<S, F>
where
    S: Service<Request, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    F: Fn(&Result<S::Response, S::Error>) -> bool + Clone + Send + 'static,
    Request: Send + 'static,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<S::Response, BoxError>> + Send>>;

    /// Always ready: an open breaker must refuse at once, and not wait for a service that is down.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let BreakerLayer { breaker, is_failure } = self.layer.clone();
        let call = self.inner.clone().oneshot(request);
        Box::pin(async move { breaker.call(call, is_failure).await?.map_err(Into::into) })
    }
}
