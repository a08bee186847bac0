//! Makes a tower layer from a plain function.
//!
//! axum's `middleware::from_fn` does the same, but each such layer clones the rest of the stack and boxes
//! a future for every request. These layers do neither.

use std::convert::Infallible;
use std::future::Ready;
use std::ops::Deref;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::response::Response;
use futures::future::Either;
use tower::layer::layer_fn;
use tower::{Layer, Service};

use crate::refusal::Refusal;
use crate::state::State;

pub type Request = http::Request<hyper::body::Incoming>;

/// The future of a reply. It cannot fail, because a refusal is a reply too.
pub trait ResponseFuture: Future<Output = Result<Response, Infallible>> + Send + 'static {}
impl<F: Future<Output = Result<Response, Infallible>> + Send + 'static> ResponseFuture for F {}

/// The stack, or the part of it below some layer.
pub trait HttpService:
    Service<Request, Response = Response, Error = Infallible, Future: ResponseFuture> + Clone + Send + 'static
{
}
impl<S> HttpService for S where
    S: Service<Request, Response = Response, Error = Infallible, Future: ResponseFuture>
        + Clone
        + Send
        + 'static
{
}

/// A layer that runs `step` on each request, and passes the request on unless `step` refuses it.
pub fn before<T, F, S>(state: &T, step: F) -> impl Layer<S, Service = Before<T, F, S>>
where
    T: Deref + Clone,
    F: Fn(&T::Target, &mut Request) -> Result<(), Refusal> + Copy,
{
    layer_fn(move |next| Before { state: state.clone(), step, next })
}

/// A layer whose `handler` gets the next service too, so that it can answer by itself or change the reply.
///
/// Prefer [`before`]. The handler's type names the next service a second time, so each of these layers doubles
/// the size of the stack's type, and a dozen of them would be slow to compile.
pub fn around<F, S, R>(state: &Arc<State>, handler: F) -> impl Layer<S, Service = Around<F, S>>
where
    F: Fn(&State, Request, &mut S) -> R + Copy,
{
    layer_fn(move |next| Around { state: state.clone(), handler, next })
}

#[derive(Clone)]
pub struct Before<T, F, S> {
    state: T,
    step: F,
    next: S,
}

impl<T: Deref, F, S: HttpService> Service<Request> for Before<T, F, S>
where
    F: Fn(&T::Target, &mut Request) -> Result<(), Refusal>,
{
    type Response = Response;
    type Error = Infallible;
    type Future = Either<S::Future, Ready<Result<Response, Infallible>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.next.poll_ready(context)
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        match (self.step)(&self.state, &mut request) {
            Ok(()) => Either::Left(self.next.call(request)),
            Err(refusal) => Either::Right(refusal.reply()),
        }
    }
}

#[derive(Clone)]
pub struct Around<F, S> {
    state: Arc<State>,
    handler: F,
    next: S,
}

impl<F: Fn(&State, Request, &mut S) -> R, S: HttpService, R: ResponseFuture> Service<Request>
    for Around<F, S>
{
    type Response = Response;
    type Error = Infallible;
    type Future = R;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.next.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> R {
        (self.handler)(&self.state, request, &mut self.next)
    }
}
