//! The listener for operators: health, metrics and the breakers' states.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::body::Body;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::json;
use server::problem;

use crate::state::State;

pub fn routes(
    state: Arc<ArcSwap<State>>,
    metrics: impl Fn() -> String + Clone + Send + Sync + 'static,
) -> Router {
    Router::new()
        .route("/health", get("ok"))
        .route("/metrics", get(async move || ([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics())))
        .route("/status", get(async move || Json(json!({ "breakers": breakers(&state.load()) }))))
        .fallback(async || {
            problem::response::<Body>(StatusCode::NOT_FOUND, "Try /health, /metrics or /status.")
        })
}

fn breakers(state: &State) -> BTreeMap<String, String> {
    let replicas = state.routes.iter().flat_map(|route| {
        let name = &route.metrics.route;
        let states = route.upstream.states();
        states.map(move |(address, breaker)| (format!("{name} {address}"), breaker.to_string()))
    });
    replicas.collect()
}
