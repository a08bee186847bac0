//! Lets pages from other origins call the gateway, with tower-http's `CorsLayer`.
//!
//! There are two layers, because the rate limit by address sits between them: a page must be able to read
//! a 429, and a preflight must count against the limit. Neither allows credentials, since access tokens
//! travel in a header and never in a cookie.

use std::time::Duration;

use axum::response::Response;
use futures::TryFutureExt;
use futures::future::Either;
use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN};
use http::{Method, StatusCode};
use tower::{Layer, Service, ServiceBuilder};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, Any, CorsLayer};

use crate::middleware::{HttpService, Request, ResponseFuture};
use crate::settings::Cors;
use crate::state::State;

/// How long a browser may cache a preflight, and so how long a removed origin may still send requests.
const PREFLIGHT_MAX_AGE: Duration = Duration::from_secs(600);

/// Adds to every reply the headers that let an allowed origin read it.
pub fn layer<S: HttpService>(cors: &Cors) -> impl Layer<S, Service: HttpService> + use<S> {
    let origins: Vec<_> = cors.origins.iter().map(|origin| origin.0.clone()).collect();
    let allowed =
        if origins.iter().any(|origin| origin == "*") { AllowOrigin::any() } else { origins.into() };
    ServiceBuilder::new()
        .map_request(hide_options)
        .layer(CorsLayer::new().allow_origin(allowed).expose_headers(Any).vary([ORIGIN]))
        .map_request(restore_options)
        .map_response(|mut response: Response| {
            // The gateway's settings decide who may read a reply, whatever the upstream allows.
            response.headers_mut().remove(ACCESS_CONTROL_ALLOW_ORIGIN);
            response
        })
}

/// A preflight carries no access token, so it is answered here, before the route's checks.
pub fn answer_preflight<S: HttpService>(
    state: &State,
    request: Request,
    next: &mut S,
) -> impl ResponseFuture + use<S> {
    let is_preflight =
        request.method() == Method::OPTIONS && request.headers().contains_key(ACCESS_CONTROL_REQUEST_METHOD);
    if !is_preflight || state.cors.is_none() {
        return Either::Left(next.call(request));
    }
    let preflight = CorsLayer::new()
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(PREFLIGHT_MAX_AGE)
        .vary([]);
    Either::Right(preflight.layer(next).call(request).map_ok(|mut response| {
        *response.status_mut() = StatusCode::NO_CONTENT;
        response
    }))
}

#[derive(Clone)]
struct WasOptions;

/// `CorsLayer` answers every `OPTIONS` itself, even one that is no preflight and is meant for the upstream.
/// So such a request passes through it as a `GET`.
fn hide_options(mut request: Request) -> Request {
    if request.method() == Method::OPTIONS {
        *request.method_mut() = Method::GET;
        request.extensions_mut().insert(WasOptions);
    }
    request
}

fn restore_options(mut request: Request) -> Request {
    if request.extensions_mut().remove::<WasOptions>().is_some() {
        *request.method_mut() = Method::OPTIONS;
    }
    request
}
