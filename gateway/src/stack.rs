//! The gateway as a tower stack. A request passes the layers from top to bottom, and any of them may answer it.

use std::net::IpAddr;
use std::sync::Arc;

use tower::ServiceBuilder;

use crate::layers::{
    auth, client, cors, forward, ip_limit, log, metrics, route, trace, upstream_headers, user_limit,
};
use crate::middleware::{HttpService, Request, around, before};
use crate::state::State;

/// The service for one connection from `peer`. Cheap checks come before costly ones.
pub fn build(state: &Arc<State>, peer: IpAddr) -> impl HttpService + use<> {
    let peer = client::Connection::new(peer, state);
    ServiceBuilder::new()
        // These refuse nothing, so every reply is counted, and has a request id and CORS headers.
        .layer(before(state, route::find))
        .layer(around(state, metrics::record))
        .map_request(remove_hop_by_hop)
        .layer(around(state, trace::propagate))
        .layer(around(state, log::request))
        .layer(before(&peer, client::identify))
        .option_layer(state.cors.as_ref().map(cors::layer))
        // These decide whether the request may reach an upstream.
        .layer(ip_limit::layer(&state.per_ip))
        .layer(around(state, cors::answer_preflight))
        .layer(around(state, auth::authenticate))
        .layer(before(state, user_limit::check))
        // These send it there.
        .layer(before(state, upstream_headers::set))
        .service_fn(forward::to_upstream)
}

/// Runs before any layer adds a header. Otherwise a client could send `Connection: x-user-id`, and the
/// proxy would remove the header that the gateway set.
fn remove_hop_by_hop(mut request: Request) -> Request {
    proxy::remove_hop_by_hop(request.headers_mut());
    request
}
