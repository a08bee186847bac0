//! Ends a listener's connections without failing a request.
//!
//! A client may be writing a request on an idle connection just as we close it. It cannot know whether that request
//! took effect, so it must not send it again. Hence a stopping server first lets its clients leave by themselves.

use std::fmt::Display;
use std::time::Duration;

use http::header::CONNECTION;
use http::{HeaderValue, Response};
use hyper_util::server::graceful::{GracefulConnection, GracefulShutdown};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

/// How long idle connections stay open after the stop. The `proxy` crate reuses an idle one for only 1 s.
const IDLE_GRACE: Duration = Duration::from_millis(1_500);
/// How much longer requests in flight may take. The two add up to less than the 10 s that Docker allows
/// between SIGTERM and SIGKILL.
const LAST_REQUESTS: Duration = Duration::from_millis(6_500);

pub struct Drain {
    stop: CancellationToken,
    tasks: TaskTracker,
    shutdown: GracefulShutdown,
}

impl Drain {
    pub fn new(stop: CancellationToken) -> Self {
        Self { stop, tasks: TaskTracker::new(), shutdown: GracefulShutdown::new() }
    }

    /// Maps one connection's replies: after the stop, it adds `Connection: close` to each.
    pub fn close_after_stop<B>(&self) -> impl Fn(Response<B>) -> Response<B> + Clone + Send + use<B> {
        // Checking a token takes its lock. With a child token for each connection, threads do not contend for it.
        let stop = self.stop.child_token();
        move |mut response| {
            if stop.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        }
    }

    /// Serves a connection, which holds its `permit` until it ends.
    pub fn spawn(
        &self,
        connection: impl GracefulConnection<Error: Display> + Send + 'static,
        permit: OwnedSemaphorePermit,
    ) {
        let connection = self.shutdown.watch(connection);
        self.tasks.spawn(async move {
            if let Err(error) = connection.await {
                debug!(%error, "a connection ended");
            }
            drop(permit);
        });
    }

    pub async fn finish(self) {
        self.tasks.close();
        if timeout(IDLE_GRACE, self.tasks.wait()).await.is_err()
            && timeout(LAST_REQUESTS, self.shutdown.shutdown()).await.is_err()
        {
            warn!("stopping with requests still in flight");
        }
    }
}
