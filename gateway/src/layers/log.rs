//! Logs each request at level `debug`. A path, a query or a token may be secret, so none is logged.

use std::time::Instant;

use futures::TryFutureExt;
use server::headers::{REQUEST_ID, TRACEPARENT};
use tracing::{Level, debug};

use super::metrics;
use crate::middleware::{HttpService, Request, ResponseFuture};
use crate::state::State;

pub fn request<S: HttpService>(
    state: &State,
    request: Request,
    next: &mut S,
) -> impl ResponseFuture + use<S> {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
    let fields = tracing::enabled!(Level::DEBUG).then(|| {
        (header(REQUEST_ID), header(TRACEPARENT), metrics::of(state, &request).route.clone(), Instant::now())
    });
    next.call(request).inspect_ok(|response| {
        if let Some((request_id, traceparent, route, started)) = fields {
            let trace_id = traceparent.as_ref().and_then(|traceparent| traceparent.split('-').nth(1));
            debug!(request_id, trace_id, route, status = %response.status(), time = ?started.elapsed());
        }
    })
}
