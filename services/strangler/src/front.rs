//! The proxy's front door: checks that a request came through the gateway, and picks where it goes.

use axum::http::header::RETRY_AFTER;
use axum::http::{Method, Request, StatusCode, Uri};
use hyper::body::Incoming;
use server::problem;

use crate::upstreams::Response;
use crate::{App, Lane};

pub async fn answer(app: &App, request: Request<Incoming>) -> Response {
    if !app.gateway_token.is_from_gateway(request.headers())
        && request.uri().path() != "/.well-known/jwks.json"
    {
        return problem::response(StatusCode::UNAUTHORIZED, "Call this service through the gateway.");
    }
    dispatch(app, request).await.unwrap_or_else(|error| {
        let mut response = problem::response(error.status(), &error.to_string());
        if let Some(wait) = error.retry_after() {
            response.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
        }
        response
    })
}

async fn dispatch(app: &App, mut request: Request<Incoming>) -> Result<Response, proxy::Error> {
    let claim = |lane: &Lane| lane.slice.claims(request.uri().path());
    let Some((lane, prefix)) = app.lanes.iter().find_map(|lane| Some((lane, claim(lane)?))) else {
        return app.monolith.forward(request).await;
    };
    strip(request.uri_mut(), prefix);
    if lane.slice.route(request.method(), request.uri().path()).is_some() {
        lane.service.forward(request).await
    } else if request.method() == Method::PUT || request.uri().path() == "/imports" {
        lane.uploads.forward(request).await
    } else {
        lane.features.forward(request).await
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
