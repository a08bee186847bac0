//! The service at the bottom of the stack: it sends the request to the route's upstream.

use axum::body::Body;
use axum::response::Response;
use futures::FutureExt;

use super::route;
use crate::middleware::{Request, ResponseFuture};
use crate::refusal::Refusal;

pub fn to_upstream(request: Request) -> impl ResponseFuture {
    // Boxed, because this future is large, and each layer above would copy it into its own.
    Box::pin(forward(request)).map(|outcome| Ok(outcome.unwrap_or_else(Response::from)))
}

async fn forward(mut request: Request) -> Result<Response, Refusal> {
    let route = route::of(&request)?.clone();
    route.strip_prefix(request.uri_mut())?;
    let reply = route.upstream.forward(request).await.map_err(|error| Refusal::Upstream(error.into()))?;
    Ok(reply.map(Body::new))
}
