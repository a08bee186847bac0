//! The proxy's front door: checks that a request came through the gateway, and finds whose path it is.

use std::sync::Arc;

use axum::http::header::RETRY_AFTER;
use axum::http::{Request, StatusCode, Uri};
use hyper::body::Incoming;
use runtime::Token;
use server::problem;

use crate::lane::Lane;
use crate::upstreams::{Answer, Response, Way};

pub struct Front {
    pub gateway_token: Token,
    pub monolith: Way,
    pub lanes: Vec<Arc<Lane>>,
}

impl Front {
    /// The gateway's token and the identity headers go on as they came.
    pub async fn answer(&self, request: Request<Incoming>) -> Response {
        if let Err(refusal) = self.gateway_token.admit_gateway(&request) {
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

    async fn dispatch(&self, mut request: Request<Incoming>) -> Answer {
        for lane in &self.lanes {
            if let Some(prefix) = lane.slice.claims(request.uri().path()) {
                strip(request.uri_mut(), prefix);
                return lane.serve(request).await;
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
