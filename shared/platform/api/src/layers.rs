//! What surrounds every handler: the listener's token, limits, the request's cause, and metrics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use events::Cause;
use server::headers::{REQUEST_ID, TRACEPARENT};
use tokio::sync::Semaphore;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use tracing::debug;

use crate::{Error, Result, Token};

/// Far above the largest honest JSON body. Uploads stream, and set their own limits.
pub const MAX_PUBLIC_BODY: usize = 1024 * 1024;
/// Room for a page of a backfill.
const MAX_INTERNAL_BODY: usize = 64 * 1024 * 1024;
/// Past this a request would only queue for the database, so it gets a 503 at once.
const MAX_IN_FLIGHT: usize = 1024;
/// The longest silence within a request's body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

const CAUSATION_ID: HeaderName = HeaderName::from_static("x-causation-id");

struct Listener {
    token: Token,
    admit: fn(&Token, &mut Request) -> Result<()>,
    places: Semaphore,
}

/// Routes that only the gateway may call.
pub(crate) fn public(routes: Router, token: Token) -> Router {
    surround(routes, MAX_PUBLIC_BODY, token, |token, request| {
        // Only another service may say that an event caused its call.
        request.headers_mut().remove(CAUSATION_ID);
        token.admit_gateway(request)
    })
}

/// Routes that only other services may call.
pub(crate) fn internal(routes: Router, token: Token) -> Router {
    surround(routes, MAX_INTERNAL_BODY, token, |token, request| {
        if !token.is_bearer_in(request.headers()) {
            return Err(Error::Unauthorized("This listener needs the internal token.".into()));
        }
        Ok(())
    })
}

fn surround(
    routes: Router,
    max_body: usize,
    token: Token,
    admit: fn(&Token, &mut Request) -> Result<()>,
) -> Router {
    let listener = Arc::new(Listener { token, admit, places: Semaphore::new(MAX_IN_FLIGHT) });
    let wrong_method = |method: Method| async move {
        Error::Refused(StatusCode::METHOD_NOT_ALLOWED, format!("This route does not take {method}."))
    };
    // One call to `layer` and one function: each further one would clone and box the route for every request.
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
        Some(path) if is_standard(request.method()) => format!("{} {}", request.method(), path.as_str()),
        _ => "other".to_owned(),
    };
    let started = Instant::now();
    let cause = cause_in(request.headers());
    let handle = async {
        let response = match listener.places.try_acquire() {
            Ok(_place) => next.run(request).await,
            Err(_) => Error::Unavailable("The service is overloaded. Try again soon.".into()).into_response(),
        };
        debug!(status = response.status().as_u16(), "answered");
        response
    };
    let response = cause.scope(&route, handle).await;
    let status = response.status().as_str().to_owned();
    metrics::histogram!("http_request_duration_seconds", "route" => route, "status" => status)
        .record(started.elapsed());
    response
}

fn is_standard(method: &Method) -> bool {
    matches!(
        *method,
        Method::GET | Method::HEAD | Method::POST | Method::PUT | Method::PATCH | Method::DELETE
    )
}

fn cause_in(headers: &HeaderMap) -> Cause {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
    Cause {
        correlation_id: text(REQUEST_ID),
        causation_id: text(CAUSATION_ID).or_else(|| text(REQUEST_ID)),
        traceparent: text(TRACEPARENT),
    }
}

/// The headers that carry a cause to another service.
pub(crate) fn headers_of(cause: Cause) -> HeaderMap {
    [(REQUEST_ID, cause.correlation_id), (CAUSATION_ID, cause.causation_id), (TRACEPARENT, cause.traceparent)]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?.try_into().ok()?)))
        .collect()
}
