//! Sends one slice's requests to the side that its phase calls for.

use std::sync::Arc;
use std::time::Duration;

use api::MAX_PUBLIC_BODY;
use axum::body::Bytes;
use axum::http::{Method, Request, StatusCode};
use breaker::Bulkhead;
use contracts::strangler::Phase;
use handover::{Peer, Sides};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use runtime::Service;
use server::headers::USER_ID;
use server::problem;
use sqlx::PgPool;
use tokio::time::timeout;
use tracing::debug;

use crate::backend::{Backend, Forwarded, Side};
use crate::phases::{Phases, Routing};
use crate::shadow;
use crate::table::SliceRoutes;

const BODY_TIMEOUT: Duration = Duration::from_secs(20);
/// Leaves time to ask the monolith instead.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a request for audio or a release waits for the service's copy to catch up, before it uses the copy as it
/// is.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

pub struct SliceRouter {
    pub slice: &'static SliceRoutes,
    pub db: PgPool,
    pub phases: Phases,
    pub monolith: Backend,
    service: Backend,
    /// The service, for shadow and canary reads, which the monolith can answer if the service does not.
    pub trial: Backend,
    features: Backend,
    uploads: Backend,
    pub monolith_peer: Peer,
    pub service_peer: Peer,
    pub shadows: Bulkhead,
}

impl SliceRouter {
    pub async fn open(
        service: &mut Service,
        db: &PgPool,
        slice: &'static SliceRoutes,
        [old, new]: [&Side; 2],
        in_legacy: bool,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            slice,
            db: db.clone(),
            phases: Phases::open(db, slice.name, in_legacy).await?,
            monolith: Backend::new(service, old, slice.name)?,
            service: Backend::new(service, new, "slice")?,
            trial: Backend::new(service, new, "trial")?.waiting_at_most(TRIAL_TIMEOUT),
            features: Backend::new(service, new, "features")?,
            uploads: Backend::new(service, new, "uploads")?,
            monolith_peer: slices::peer(service, old.name, &old.internal)?,
            service_peer: slices::peer(service, new.name, &new.internal)?,
            shadows: Bulkhead::new("shadow reads", shadow::AT_ONCE, Duration::ZERO),
        })
    }

    pub async fn serve(self: &Arc<Self>, request: Request<Incoming>) -> Forwarded {
        let routing = self.phases.current().await;
        let Some(route) = self.slice.route(request.method(), request.uri().path()) else {
            return self.newer_feature(routing.phase, request).await;
        };
        match (routing.phase, request.method().is_safe()) {
            (Phase::Retired, _) | (Phase::Service, true) => self.service.forward(request).await,
            (Phase::Legacy, true) => self.monolith.forward(request).await,
            // Boxed, so that the reads above do not carry this large future.
            _ => Box::pin(self.serve_from_memory(routing, route, request)).await,
        }
    }

    async fn serve_from_memory(
        self: &Arc<Self>,
        routing: Routing,
        route: &'static str,
        request: Request<Incoming>,
    ) -> Forwarded {
        let Some(request) = read_body(request).await? else {
            let detail = format!("The body must be {MAX_PUBLIC_BODY} bytes at most.");
            return Ok(problem::response(StatusCode::PAYLOAD_TOO_LARGE, &detail));
        };
        if !request.method().is_safe() {
            self.write(routing.phase, request).await
        } else if routing.phase == Phase::Shadow {
            shadow::read(self, route, request).await
        } else {
            self.canary(routing.percent, request).await
        }
    }

    /// Our phase can be stale during a hand-over. A side that does not own the slice writes nothing and answers 421,
    /// and the write then goes to the other side.
    async fn write(&self, phase: Phase, request: Request<Bytes>) -> Forwarded {
        let (owner, other) = if phase.monolith_owns() {
            (&self.monolith, &self.service)
        } else {
            (&self.service, &self.monolith)
        };
        for side in [owner, other] {
            let response = side.forward(request.clone()).await?;
            if response.status() != StatusCode::MISDIRECTED_REQUEST {
                return Ok(response);
            }
        }
        let paused = handover::Error::Paused(self.slice.name);
        Ok(problem::response(paused.status(), &paused.to_string()))
    }

    /// Only anonymous reads go to the service, whose copy lags a little: nobody misses a write of their own.
    async fn canary(&self, percent: u8, request: Request<Bytes>) -> Forwarded {
        if !is_signed_in(&request) && fastrand::u8(..100) < percent {
            match self.trial.forward(request.clone()).await {
                Ok(response) if !response.status().is_server_error() => return Ok(response),
                _ => debug!(slice = self.slice.name, "a canary read falls back to the monolith"),
            }
        }
        self.monolith.forward(request).await
    }

    /// Audio, feeds, releases and the like, which only the service has. They read its copy of the slice.
    async fn newer_feature(&self, phase: Phase, request: Request<Incoming>) -> Forwarded {
        // Someone who has just created an artist in the monolith must be able to give it a release.
        if phase.monolith_owns() && is_signed_in(&request) {
            Box::pin(self.catch_up()).await;
        }
        let is_upload = request.method() == Method::PUT || request.uri().path() == "/imports";
        let response = if is_upload { &self.uploads } else { &self.features }.forward(request).await?;
        if response.status() != StatusCode::MISDIRECTED_REQUEST {
            return Ok(response);
        }
        let name = self.slice.name;
        let detail = format!(
            "This changes the slice `{name}`, which the monolith still owns. It works from phase `service` on: \
             an operator can run `pymusic strangler migrate {name}`."
        );
        Ok(problem::response(StatusCode::CONFLICT, &detail))
    }

    /// Brings the service's copy up to date, if that can be done quickly. Returns whether it could.
    pub async fn catch_up(&self) -> bool {
        matches!(timeout(CATCH_UP_TIMEOUT, self.service_peer.catch_up(self.slice.name)).await, Ok(Ok(())))
    }

    pub fn sides(&self, phase: Phase) -> Sides<'_> {
        let (monolith, service) = (&self.monolith_peer, &self.service_peer);
        let (owner, follower) = if phase.monolith_owns() { (monolith, service) } else { (service, monolith) };
        Sides { slice: self.slice.name, owner, follower }
    }
}

fn is_signed_in<B>(request: &Request<B>) -> bool {
    request.headers().contains_key(USER_ID)
}

/// A slice's request is held in memory, so that it can be sent twice. `None` if the body is too large.
async fn read_body(request: Request<Incoming>) -> Result<Option<Request<Bytes>>, proxy::Error> {
    let (head, body) = request.into_parts();
    match timeout(BODY_TIMEOUT, Limited::new(body, MAX_PUBLIC_BODY).collect()).await {
        Ok(Ok(body)) => Ok(Some(Request::from_parts(head, body.to_bytes()))),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Ok(None),
        Ok(Err(_)) => Err(proxy::Error::BadBody),
        Err(_) => Err(proxy::Error::SlowBody),
    }
}
