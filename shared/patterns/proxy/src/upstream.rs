//! Forwards a request to one of a service's replicas, and fails over to the next when that is safe.

use std::time::Duration;

use breaker::{Refused, Replicas, State};
use http::{Request, Response};
use hyper::body::Incoming;
use tracing::warn;

use crate::outgoing::Outgoing;
use crate::replica::Replica;
use crate::{BadUpstream, Body, Error, Settings};

/// The replicas of one service, each behind a breaker. Make one for each route, so that a slow route
/// cannot open the breakers of the others. Clones share breakers and connections.
#[derive(Clone)]
pub struct Upstream {
    replicas: Replicas<Replica>,
    settings: Settings,
}

impl Upstream {
    async fn try_replicas(&self, mut request: Outgoing) -> Result<Response<Incoming>, Error> {
        let mut failure = None;
        for replica in self.replicas.in_turn() {
            let permit = match replica.breaker.admit() {
                Ok(permit) => permit,
                Err(refused) => {
                    failure.get_or_insert(refused.into());
                    continue;
                }
            };
            match request.send_to(replica).await {
                Ok(response) => {
                    permit.succeeded();
                    return Ok(response);
                }
                Err(error) if request.is_replicas_fault(&error) => {
                    warn!(replica = replica.address, ?error, "a replica failed");
                    permit.failed();
                    failure = Some(error);
                }
                Err(clients_fault) => return Err(clients_fault),
            }
            // For example, a POST that may have reached the replica must not go to a second one.
            if !request.is_safe_to_send() {
                break;
            }
        }
        Err(failure.unwrap_or(Refused::Full.into()))
    }

    /// Sends the request to the next replica that takes it, and returns once the reply's headers are in.
    /// Path and query go as they are. Any status is an `Ok`.
    pub async fn forward(&self, request: Request<impl Into<Body>>) -> Result<Response<Incoming>, Error> {
        self.try_replicas(Outgoing::new(request.map(Into::into), &self.settings)).await
    }

    /// Like [`forward`](Self::forward), with `timeout` in place of [`Settings::timeout`] for this request.
    ///
    /// A timeout counts against the replica's breaker, so do not let an untrusted client choose it.
    pub async fn forward_with_timeout(
        &self,
        request: Request<impl Into<Body>>,
        timeout: Duration,
    ) -> Result<Response<Incoming>, Error> {
        self.try_replicas(Outgoing::new(request.map(Into::into), &Settings { timeout, ..self.settings }))
            .await
    }

    /// `addresses` look like `http://host:port` or `https://host`. `name` labels the breakers.
    pub fn new(
        name: &str,
        addresses: impl IntoIterator<Item: AsRef<str>>,
        settings: Settings,
    ) -> Result<Self, BadUpstream> {
        let replicas =
            addresses.into_iter().map(|address| Replica::new(name, address.as_ref(), settings.breaker));
        let replicas: Replicas<Replica> = replicas.collect::<Result<_, _>>()?;
        if replicas.is_empty() {
            return Err(BadUpstream::Empty);
        }
        Ok(Self { replicas, settings })
    }

    /// Each replica's address and the state of its breaker.
    pub fn states(&self) -> impl Iterator<Item = (&str, State)> {
        self.replicas.iter().map(|replica| (replica.address.as_str(), replica.breaker.state()))
    }
}
