//! Balances requests over a group of replicas.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use breaker::{Refused, State};
use http::{Request, Response, Version};
use hyper::body::Incoming;
use tracing::warn;

use crate::outgoing::Trip;
use crate::replica::Replica;
use crate::{BadUpstream, Body, Error, remove_hop_by_hop};

/// The replicas of one service, each behind a breaker. Make one for each route, so that a slow route
/// cannot shut the others. Clones share breakers and connections.
#[derive(Clone)]
pub struct Upstream {
    replicas: Arc<[Replica]>,
    turn: Arc<AtomicUsize>,
    settings: Settings,
}

/// How long an [`Upstream`] waits, and when it stops trying a replica.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// From the end of the request to the reply's headers. It also bounds each wait for the upstream to
    /// take more of the body. Default 10 s.
    pub timeout: Duration,
    /// How long a client may pause in its body, or fall behind 1,000 bytes a second. Default 20 s.
    pub client_patience: Duration,
    /// For each replica. By default the pause is 2 s, because a restart is the usual outage, and 1,024
    /// requests may wait for their headers.
    pub breaker: breaker::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        let breaker =
            breaker::Settings { pause: Duration::from_secs(2), max_in_flight: 1024, ..<_>::default() };
        Self { timeout: Duration::from_secs(10), client_patience: Duration::from_secs(20), breaker }
    }
}

impl Upstream {
    /// `addresses` look like `http://host:port` or `https://host`. `name` labels the breakers.
    pub fn new(
        name: &str,
        addresses: impl IntoIterator<Item: AsRef<str>>,
        settings: Settings,
    ) -> Result<Self, BadUpstream> {
        let replicas =
            addresses.into_iter().map(|address| Replica::new(name, address.as_ref(), settings.breaker));
        let replicas: Arc<[Replica]> = replicas.collect::<Result<_, _>>()?;
        if replicas.is_empty() {
            return Err(BadUpstream::Empty);
        }
        Ok(Self { replicas, turn: Arc::default(), settings })
    }

    /// Sends the request to the next replica that takes it, and returns once the reply's headers are in.
    /// Path and query go as they are. Any status is an `Ok`.
    pub async fn forward(&self, request: Request<impl Into<Body>>) -> Result<Response<Incoming>, Error> {
        self.forward_with_timeout(request, self.settings.timeout).await
    }

    /// Like [`forward`](Self::forward), with `timeout` in place of [`Settings::timeout`] for this request.
    ///
    /// A timeout counts against the replica's breaker, so do not let an untrusted client choose it.
    pub async fn forward_with_timeout(
        &self,
        request: Request<impl Into<Body>>,
        timeout: Duration,
    ) -> Result<Response<Incoming>, Error> {
        let mut trip = Trip::new(request.map(Into::into), &Settings { timeout, ..self.settings });
        let (before, after) =
            self.replicas.split_at(self.turn.fetch_add(1, Ordering::Relaxed) % self.replicas.len());
        let mut failure = None;
        for replica in after.iter().chain(before) {
            let permit = match replica.breaker.admit() {
                Ok(permit) => permit,
                Err(refused) => {
                    failure.get_or_insert(refused.into());
                    continue;
                }
            };
            match trip.send_to(replica).await {
                Ok(mut response) => {
                    permit.succeeded();
                    *response.version_mut() = Version::HTTP_11;
                    remove_hop_by_hop(response.headers_mut());
                    return Ok(response);
                }
                Err(error) if trip.is_replicas_fault(&error) => {
                    warn!(replica = replica.address, ?error, "a replica failed");
                    permit.failed();
                    failure = Some(error);
                }
                Err(error) => return Err(error),
            }
            if !trip.may_be_sent() {
                break;
            }
        }
        Err(failure.unwrap_or(Refused::Full.into()))
    }

    /// Each replica's address and the state of its breaker.
    pub fn states(&self) -> impl Iterator<Item = (&str, State)> {
        self.replicas.iter().map(|replica| (replica.address.as_str(), replica.breaker.state()))
    }
}
