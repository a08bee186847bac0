//! The listener for operators: health, metrics and the breakers' states.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use proxy::Body;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower::service_fn;

use crate::state::State;

pub async fn serve(
    listener: TcpListener,
    state: Arc<ArcSwap<State>>,
    metrics: impl Fn() -> String + Clone + Send + Sync + 'static,
    stop: CancellationToken,
) {
    let service = service_fn(move |request: Request<Incoming>| {
        ready(Ok::<_, Infallible>(match request.uri().path() {
            "/health" => page("text/plain", "ok".to_owned()),
            "/metrics" => page("text/plain; version=0.0.4", metrics()),
            "/status" => page("application/json", json!({ "breakers": breakers(&state.load()) }).to_string()),
            _ => server::problem::response(StatusCode::NOT_FOUND, "Try /health, /metrics or /status."),
        }))
    });
    server::serve(listener, move |_| service.clone(), stop).await;
}

fn breakers(state: &State) -> BTreeMap<String, String> {
    let replicas = state.routes.iter().flat_map(|route| {
        let name = &route.metrics.route;
        route
            .upstream
            .states()
            .map(move |(address, breaker)| (format!("{name} {address}"), breaker.to_string()))
    });
    replicas.collect()
}

fn page(content_type: &'static str, text: String) -> Response<Body> {
    let mut response = Response::new(Bytes::from(text).into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
