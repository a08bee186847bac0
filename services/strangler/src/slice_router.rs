//! Sends one slice's requests to the side that its phase calls for.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{Method, Request, StatusCode};
use contracts::migration::Phase;
use handover::{Peer, Sides};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use runtime::{MAX_PUBLIC_BODY, Service};
use server::problem;
use sqlx::PgPool;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::debug;

use crate::phases::{Phases, Routing};
use crate::shadow;
use crate::slices::Slice;
use crate::upstreams::{Answer, TRIAL, UPLOAD, USUAL, Way};

const BODY_TIMEOUT: Duration = Duration::from_secs(20);
/// After this, a newer feature goes on with the copy as it is.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Lane {
    pub slice: &'static Slice,
    pub db: PgPool,
    pub phases: Phases,
    pub monolith: Way,
    service: Way,
    /// The service, for reads that the monolith can answer if it does not.
    pub trial: Way,
    features: Way,
    uploads: Way,
    pub monolith_peer: Peer,
    pub service_peer: Peer,
    pub shadows: Arc<Semaphore>,
}

impl Lane {
    pub async fn open(
        service: &mut Service,
        db: &PgPool,
        slice: &'static Slice,
        in_legacy: bool,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            slice,
            db: db.clone(),
            phases: Phases::open(db, slice.name, in_legacy).await?,
            monolith: Way::new(service, "monolith", slice.name, USUAL)?,
            service: Way::new(service, slice.name, "slice", USUAL)?,
            trial: Way::new(service, slice.name, "trial", TRIAL)?,
            features: Way::new(service, slice.name, "features", USUAL)?,
            uploads: Way::new(service, slice.name, "uploads", UPLOAD)?,
            monolith_peer: service.peer("monolith")?,
            service_peer: service.peer(slice.name)?,
            shadows: Arc::new(Semaphore::new(shadow::AT_ONCE)),
        })
    }

    pub async fn serve(self: &Arc<Self>, request: Request<Incoming>) -> Answer {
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
    ) -> Answer {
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

    /// The sides know best who owns the slice. One that answers 421 has written nothing, so the other is asked.
    async fn write(&self, phase: Phase, request: Request<Bytes>) -> Answer {
        let (owner, other) = if phase.is_monoliths() {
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
    async fn canary(&self, percent: u8, request: Request<Bytes>) -> Answer {
        if !is_signed_in(&request) && fastrand::u8(..100) < percent {
            match self.trial.forward(request.clone()).await {
                Ok(response) if !response.status().is_server_error() => return Ok(response),
                _ => debug!(slice = self.slice.name, "a canary read falls back to the monolith"),
            }
        }
        self.monolith.forward(request).await
    }

    /// Audio, feeds, releases and the like, which only the service has. They read its copy of the slice.
    async fn newer_feature(&self, phase: Phase, request: Request<Incoming>) -> Answer {
        // Someone who has just created an artist in the monolith must be able to give it a release.
        if phase.is_monoliths() && is_signed_in(&request) {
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
        let (owner, follower) = if phase.is_monoliths() { (monolith, service) } else { (service, monolith) };
        Sides { slice: self.slice.name, owner, follower }
    }
}

fn is_signed_in<B>(request: &Request<B>) -> bool {
    request.headers().contains_key(server::headers::USER_ID)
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
