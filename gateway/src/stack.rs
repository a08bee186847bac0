//! One request's way through the gateway.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use http::{Request, Response};
use hyper::body::Incoming;
use proxy::Body;
use tower::{Service, service_fn};
use tracing::{Instrument, debug};

use crate::layers::client::Peer;
use crate::layers::trace::{REQUEST_ID, Trace};
use crate::layers::upstream_headers as headers;
use crate::refusal::Refusal;
use crate::routes::Route;
use crate::settings::Access;
use crate::state::Rules;
use crate::tokens::Identity;

#[derive(Clone)]
pub struct Door {
    pub rules: Arc<ArcSwap<Rules>>,
    pub exports_spans: bool,
}

impl Door {
    pub fn service_for(
        &self,
        peer: SocketAddr,
    ) -> impl Service<Request<Incoming>, Response = Response<Body>, Error = Infallible, Future: Send> + Clone + use<>
    {
        let connection = Arc::new((self.clone(), Peer::new(peer.ip())));
        service_fn(move |request| {
            let connection = connection.clone();
            async move { Ok(connection.0.answer(request, &connection.1).await) }
        })
    }

    /// Whatever becomes of a request, it gets an id, a trace and a place in the metrics.
    async fn answer(&self, mut request: Request<Incoming>, peer: &Peer) -> Response<Body> {
        let started = Instant::now();
        // The request keeps these rules to its end, also if they are reloaded meanwhile.
        let rules = self.rules.load_full();
        let route = headers::check_size(&request).and_then(|()| rules.routes.find(&request));
        let meter = route.as_ref().map_or(&rules.unrouted, |route| &route.meter);

        // First, or a client could name our headers in `Connection` and have them removed.
        proxy::remove_hop_by_hop(request.headers_mut());
        let trace = Trace::begin(request.headers_mut(), self.exports_spans.then_some(meter.route()));

        let origin = rules.cors.as_ref().and_then(|cors| cors.allowed_origin(&request));
        let passed = pass(request, peer, route, &rules).instrument(trace.span.clone()).await;
        let mut response = passed.unwrap_or_else(Refusal::into_response);
        if let Some(cors) = &rules.cors {
            cors.mark(&mut response, origin);
        }

        let (status, time) = (response.status(), started.elapsed());
        meter.record(status, time);
        debug!(request_id = trace.request_id(), trace_id = trace.id(), route = meter.route(), %status, ?time);
        response.headers_mut().insert(REQUEST_ID, trace.end(status));
        response
    }
}

/// The checks, cheapest first, and then the upstream.
async fn pass(
    mut request: Request<Incoming>,
    peer: &Peer,
    route: Result<&Route, Refusal>,
    rules: &Rules,
) -> Result<Response<Body>, Refusal> {
    let client = peer.client(request.headers(), &rules.trusted_proxies);
    rules.per_ip.check(client.key)?;
    if let Some(answer) = rules.cors.as_ref().and_then(|cors| cors.preflight(&request)) {
        return Ok(answer);
    }
    let route = route?;

    let user = identify(&request, route.access, rules).await?;
    if let Some(user) = &user {
        rules.per_user.check(user.key)?;
    }
    if let Some(limit) = &route.limit {
        limit.check(user.as_ref().map_or(client.key, |user| user.key))?;
    }

    headers::vouch(request.headers_mut(), client, user.as_deref(), rules.upstream_token.as_ref());
    request.headers_mut().insert(server::headers::TIMEOUT_MS, route.timeout_ms.clone());
    route.strip_prefix(request.uri_mut())?;
    Ok(route.upstream.forward(request).await?.map(Body::from))
}

async fn identify(
    request: &Request<Incoming>,
    access: Access,
    rules: &Rules,
) -> Result<Option<Arc<Identity>>, Refusal> {
    if access == Access::Public {
        return Ok(None);
    }
    let user = match headers::bearer_token(request.headers())?.zip(rules.tokens.as_ref()) {
        Some((token, tokens)) => tokens.identify(token).await?,
        None if access == Access::Optional => return Ok(None),
        None => return Err(Refusal::NoToken),
    };
    if access == Access::Admin && !user.is_admin() {
        return Err(Refusal::NotAdmin);
    }
    Ok(Some(user))
}
