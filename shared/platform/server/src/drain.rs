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

/// How long idle connections stay open after the stop. It is longer than our proxy goes on reusing one.
const NOTICE: Duration = Duration::from_millis(1_500);
/// With the notice, under the ten seconds that Docker allows between SIGTERM and SIGKILL.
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

    /// For one connection's replies. After the stop, each says that it is the last.
    pub fn farewell<B>(&self) -> impl Fn(Response<B>) -> Response<B> + Clone + Send + use<B> {
        // A token of its own, so that the threads do not meet at one lock on every request.
        let stop = self.stop.child_token();
        move |mut response| {
            if stop.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        }
    }

    /// Serves a connection, which keeps its `place` until it ends.
    pub fn spawn(
        &self,
        connection: impl GracefulConnection<Error: Display> + Send + 'static,
        place: OwnedSemaphorePermit,
    ) {
        let connection = self.shutdown.watch(connection);
        self.tasks.spawn(async move {
            if let Err(error) = connection.await {
                debug!(%error, "a connection ended");
            }
            drop(place);
        });
    }

    pub async fn finish(self) {
        self.tasks.close();
        if timeout(NOTICE, self.tasks.wait()).await.is_err()
            && timeout(LAST_REQUESTS, self.shutdown.shutdown()).await.is_err()
        {
            warn!("stopping with requests still in flight");
        }
    }
}
