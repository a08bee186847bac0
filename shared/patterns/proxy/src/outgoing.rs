//! Sends one request to a replica, and tracks whether it is safe to send again.

use std::time::Duration;

use http::header::{EXPECT, HOST};
use http::{Request, Response, Uri, Version};
use hyper::body::Incoming;
use tokio::time::sleep;

use crate::replica::{Connection, Replica};
use crate::upload::Upload;
use crate::{Body, Error, Settings, remove_hop_by_hop};

pub struct Outgoing {
    /// `None` once the request may have had an effect, or its body has been read.
    request: Option<Request<Body>>,
    /// Present if the body is a stream.
    upload: Option<Upload>,
    timeout: Duration,
}

impl Outgoing {
    pub fn new(request: Request<Body>, settings: &Settings) -> Self {
        let (mut head, body) = request.into_parts();
        if head.uri.authority().is_some() {
            head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
        head.version = Version::HTTP_11;
        head.extensions.clear();
        remove_hop_by_hop(&mut head.headers);
        // The server that received this request sends `100 Continue` itself, when the body is first read.
        head.headers.remove(EXPECT);
        let (body, upload) = Upload::watch(body, settings);
        Self { request: Some(Request::from_parts(head, body)), upload, timeout: settings.timeout }
    }

    pub fn is_safe_to_send(&self) -> bool {
        self.request.is_some()
    }

    pub async fn send_to(&mut self, replica: &Replica) -> Result<Response<Incoming>, Error> {
        if let Some(idle) = replica.pool().take() {
            match self.send_on(idle, replica).await {
                // The replica may just have closed that connection, which says nothing of its health.
                Err(Error::Broken(_)) if self.is_safe_to_send() => {}
                outcome => return outcome,
            }
        }
        let fresh = replica.connect().await.map_err(Error::Unreachable)?;
        self.send_on(fresh, replica).await
    }

    async fn send_on(
        &mut self,
        mut connection: Connection,
        replica: &Replica,
    ) -> Result<Response<Incoming>, Error> {
        let mut request = self.request.take().ok_or(Error::BadBody)?;
        request.headers_mut().insert(HOST, replica.host.clone());
        let spare = spare_copy(&request);
        let sent = tokio::select! {
            biased;
            sent = connection.sender.try_send_request(request) => sent,
            error = stalled(self.upload.as_ref(), self.timeout) => return Err(error),
        };
        match sent {
            Ok(mut response) => {
                replica.pool().give_back(connection);
                *response.version_mut() = Version::HTTP_11;
                remove_hop_by_hop(response.headers_mut());
                Ok(response)
            }
            Err(failure) if failure.error().is_user() => Err(Error::BadBody),
            Err(mut failure) => {
                // hyper hands the request back if none of it was written.
                self.request = failure.take_message().or(spare);
                Err(Error::Broken(failure.into_error()))
            }
        }
    }

    /// Whether `error` counts in the replica's breaker. A client's own failure must not, or one client
    /// with a broken upload could open the breaker for everyone.
    pub fn is_replicas_fault(&self, error: &Error) -> bool {
        match error {
            Error::Unreachable(_) | Error::TimedOut => true,
            // A close in mid-upload does not count: many healthy servers refuse a large body that way.
            Error::Broken(_) => self.is_safe_to_send() || self.upload.as_ref().is_none_or(Upload::has_ended),
            Error::Refused(_) | Error::SlowBody | Error::BadBody => false,
        }
    }
}

async fn stalled(upload: Option<&Upload>, timeout: Duration) -> Error {
    match upload {
        Some(upload) => upload.stalled(timeout).await,
        None => {
            sleep(timeout).await;
            Error::TimedOut
        }
    }
}

/// A copy to send if the connection breaks. Only for methods that change nothing, such as GET.
fn spare_copy(request: &Request<Body>) -> Option<Request<Body>> {
    let mut spare = Request::new(request.body().copy().filter(|_| request.method().is_safe())?);
    *spare.method_mut() = request.method().clone();
    *spare.uri_mut() = request.uri().clone();
    *spare.headers_mut() = request.headers().clone();
    Some(spare)
}
