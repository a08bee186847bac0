//! The middleware around every handler: the listener's token, limits, the request's cause, and metrics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use breaker::Bulkhead;
use rpc::cause;
use server::headers::GATEWAY_TOKEN;
use settings::Token;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use tracing::debug;

use crate::{Error, Result};

/// Far above the largest honest JSON body. Uploads stream, and set their own limits.
pub const MAX_PUBLIC_BODY: usize = 1024 * 1024;
/// Room for a page of a backfill.
const MAX_INTERNAL_BODY: usize = 64 * 1024 * 1024;
/// Past this a request would only queue for the database, so it gets a 503 at once.
const MAX_IN_FLIGHT: usize = 1024;
/// The longest silence within a request's body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// The gateway fetches this itself, with no token.
const SIGNING_KEYS: &str = "/.well-known/jwks.json";
/// A client can make up other methods, so only these become labels of metrics.
const METHODS: [Method; 6] =
    [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

/// Refuses a request that may not use this listener.
type Admit = fn(&Token, &mut Request) -> Result<()>;

struct Listener {
    token: Token,
    admit: Admit,
    in_flight: Bulkhead,
}

/// Routes that only the gateway may call.
pub fn public(routes: Router, token: Token) -> Router {
    add_layers(routes, MAX_PUBLIC_BODY, token, |token, request| {
        // Only another service may say that an event caused its call.
        request.headers_mut().remove(cause::CAUSATION_ID);
        check_gateway_token(token, request)
    })
}

/// Routes that only other services may call.
pub fn internal(routes: Router, token: Token) -> Router {
    add_layers(routes, MAX_INTERNAL_BODY, token, |token, request| {
        if !has_bearer_token(token, request.headers()) {
            return Err(Error::Unauthorized("This listener needs the internal token.".into()));
        }
        Ok(())
    })
}

/// Refuses a request that has not come through the gateway.
pub fn check_gateway_token<B>(token: &Token, request: &Request<B>) -> Result<()> {
    let has_token = request.headers().get(GATEWAY_TOKEN).is_some_and(|shown| token.matches(shown.as_bytes()));
    if !has_token && request.uri().path() != SIGNING_KEYS {
        return Err(Error::Unauthorized("Call this service through the gateway.".into()));
    }
    Ok(())
}

/// Whether the request has `token` as its `Authorization: Bearer`.
pub fn has_bearer_token(token: &Token, headers: &HeaderMap) -> bool {
    let shown = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    shown.is_some_and(|shown| token.matches(shown))
}

fn add_layers(routes: Router, max_body: usize, token: Token, admit: Admit) -> Router {
    let in_flight = Bulkhead::new("requests", MAX_IN_FLIGHT, Duration::ZERO);
    let listener = Arc::new(Listener { token, admit, in_flight });
    let wrong_method = |method: Method| async move {
        Error::Refused(StatusCode::METHOD_NOT_ALLOWED, format!("This route does not take {method}."))
    };
    // All layers go in one call to `layer`, since axum clones and boxes the route once for each call, on every request.
    routes.fallback(async || Error::NotFound("route")).method_not_allowed_fallback(wrong_method).layer((
        from_fn_with_state(listener, serve),
        CatchPanicLayer::custom(|_| Error::Internal(anyhow::anyhow!("the handler panicked")).into_response()),
        RequestBodyTimeoutLayer::new(BODY_TIMEOUT),
        DefaultBodyLimit::max(max_body),
    ))
}

async fn serve(State(listener): State<Arc<Listener>>, mut request: Request, next: Next) -> Response {
    if let Err(refusal) = (listener.admit)(&listener.token, &mut request) {
        return refusal.into_response();
    }
    // The route's pattern and not its path, so that clients cannot add labels without end.
    let route = match request.extensions().get::<MatchedPath>() {
        Some(path) if METHODS.contains(request.method()) => format!("{} {}", request.method(), path.as_str()),
        _ => "other".to_owned(),
    };
    let started = Instant::now();
    let cause = cause::from_headers(request.headers());
    let handle = async {
        let response = match listener.in_flight.enter().await {
            Ok(_permit) => next.run(request).await,
            Err(_) => Error::Unavailable("The service is overloaded. Try again soon.".into()).into_response(),
        };
        // Operators turn this line on with `RUST_LOG=runtime=debug`.
        debug!(target: "runtime", status = response.status().as_u16(), "answered");
        response
    };
    let response = cause.scope(&route, handle).await;
    let status = response.status().as_str().to_owned();
    metrics::histogram!("http_request_duration_seconds", "route" => route, "status" => status)
        .record(started.elapsed());
    response
}
