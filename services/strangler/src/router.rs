//! Checks that a request came through the gateway, and passes it to its slice's router, or else to the monolith.

use std::sync::Arc;

use axum::http::header::RETRY_AFTER;
use axum::http::{Request, StatusCode, Uri};
use hyper::body::Incoming;
use server::problem;
use settings::Token;

use crate::backend::{Backend, Forwarded, Response};
use crate::slice_router::SliceRouter;

pub struct Router {
    pub gateway_token: Token,
    pub monolith: Backend,
    pub slices: Vec<Arc<SliceRouter>>,
}

impl Router {
    /// The gateway's token and the identity headers go on as they came.
    pub async fn handle(&self, request: Request<Incoming>) -> Response {
        if let Err(refusal) = api::layers::check_gateway_token(&self.gateway_token, &request) {
            return problem::response(StatusCode::UNAUTHORIZED, &refusal.to_string());
        }
        self.dispatch(request).await.unwrap_or_else(|error| {
            let mut response = problem::response(error.status(), &error.to_string());
            if let Some(wait) = error.retry_after() {
                response.headers_mut().insert(RETRY_AFTER, (wait.as_secs() + 1).into());
            }
            response
        })
    }

    async fn dispatch(&self, mut request: Request<Incoming>) -> Forwarded {
        for router in &self.slices {
            if let Some(prefix) = router.slice.claims(request.uri().path()) {
                strip(request.uri_mut(), prefix);
                return router.serve(request).await;
            }
        }
        self.monolith.forward(request).await
    }
}

/// Takes `prefix` bytes off the path, and leaves the rest as it was sent.
fn strip(uri: &mut Uri, prefix: usize) {
    if prefix > 0
        && let Some(Ok(rest)) = uri.path_and_query().map(|whole| whole.as_str()[prefix..].parse())
    {
        *uri = rest;
    }
}
