//! Why a request got no reply, and what to tell the client.

use std::time::Duration;

use breaker::Refused;
use http::StatusCode;

use crate::BoxError;

/// Why a request got no reply. Its `Display` is fit for a client; its `source` is for the log.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Every replica's breaker refused. Nothing was sent.
    #[error("The service is not taking requests: {0}.")]
    Refused(#[from] Refused),
    /// No replica accepted a connection. Nothing was sent.
    #[error("The service cannot be reached.")]
    Unreachable(#[source] BoxError),
    /// The connection ended before the reply's headers. The request may have taken effect.
    #[error("The service closed the connection without answering.")]
    Broken(#[source] hyper::Error),
    /// The reply's headers did not come in time. The request may have taken effect.
    #[error("The service did not answer in time.")]
    TimedOut,
    /// The client sent its body too slowly.
    #[error("The request's body came too slowly.")]
    SlowBody,
    /// The client's body was cut short or badly framed.
    #[error("The request's body was cut short or is malformed.")]
    BadBody,
}

impl Error {
    /// The status to answer with.
    pub fn status(&self) -> StatusCode {
        match self {
            Error::Refused(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Unreachable(_) | Error::Broken(_) => StatusCode::BAD_GATEWAY,
            Error::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            Error::SlowBody => StatusCode::REQUEST_TIMEOUT,
            Error::BadBody => StatusCode::BAD_REQUEST,
        }
    }

    /// The wait to put in `Retry-After`, for a refusal.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Error::Refused(Refused::Open { retry_after }) => Some(*retry_after),
            Error::Refused(Refused::Full) => Some(Duration::from_secs(1)),
            _ => None,
        }
    }
}

/// Why an [`Upstream`](crate::Upstream) cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum BadUpstream {
    /// The list of replicas is empty.
    #[error("an upstream needs at least one address")]
    Empty,
    /// An address is more, or less, than a scheme, a host and a port.
    #[error(
        "an upstream's address must look like http://host:port or https://host, with no path or password"
    )]
    Address,
    /// The system's certificates cannot be read.
    #[error("cannot load the certificates for an HTTPS upstream: {0}")]
    Certificates(#[from] std::io::Error),
}
