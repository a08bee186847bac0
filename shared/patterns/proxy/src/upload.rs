//! Watches a streamed request body, to tell a slow client from a silent upstream.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use tokio::time::{Instant, sleep_until};

use crate::{Body, BoxError, Error, Settings};

/// Each byte received extends the client's deadline by this much, so a body must average 1,000 bytes a second.
/// Otherwise a client that sends a byte now and then would hold one of the breaker's permits for ever.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);

/// How often `stalled` reads the progress again. While it sleeps until the client's deadline, the body may
/// end, and then the upstream's deadline applies, which can be sooner.
const CHECK_PERIOD: Duration = Duration::from_millis(250);

/// The progress of a request body. The connection's task updates it, and the task that waits for the reply reads it.
#[derive(Clone)]
pub struct Upload(Arc<Mutex<Progress>>);

struct Progress {
    waiting_for: Party,
    since: Instant,
    /// How much longer the proxy will wait for the client. It never exceeds `Settings::client_patience`.
    time_left: Duration,
    ended: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Party {
    Client,
    Upstream,
}

impl Upload {
    /// Wraps a streamed body so that it reports its progress. An empty or buffered body is returned as it is.
    pub fn watch(body: Body, settings: &Settings) -> (Body, Option<Self>) {
        if let Some(buffered) = body.copy() {
            return (buffered, None);
        }
        let client_timeout = settings.client_patience;
        let progress = Progress {
            waiting_for: Party::Upstream,
            since: Instant::now(),
            time_left: client_timeout,
            ended: false,
        };
        let upload = Self(Arc::new(Mutex::new(progress)));
        (Body::stream(Watched { body, upload: upload.clone(), client_timeout }), Some(upload))
    }

    /// Returns once either party has kept the request waiting too long.
    pub async fn stalled(&self, timeout: Duration) -> Error {
        self.progress().since = Instant::now();
        loop {
            let Progress { waiting_for, since, time_left, .. } = *self.progress();
            let (deadline, error) = match waiting_for {
                Party::Client => (since + time_left, Error::SlowBody),
                Party::Upstream => (since + timeout, Error::TimedOut),
            };
            let now = Instant::now();
            if deadline <= now {
                return error;
            }
            sleep_until(deadline.min(now + CHECK_PERIOD)).await;
        }
    }

    pub fn has_ended(&self) -> bool {
        self.progress().ended
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Watched {
    body: Body,
    upload: Upload,
    client_timeout: Duration,
}

impl HttpBody for Watched {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        let (mut progress, now) = (self.upload.progress(), Instant::now());
        if progress.waiting_for == Party::Client {
            progress.time_left = progress.time_left.saturating_sub(now - progress.since);
        }
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            let bytes = u32::try_from(frame.data_ref().map_or(0, Bytes::len)).unwrap_or(u32::MAX);
            progress.time_left = (progress.time_left + TIME_PER_BYTE * bytes).min(self.client_timeout);
        }
        progress.waiting_for = if polled.is_pending() { Party::Client } else { Party::Upstream };
        progress.since = now;
        progress.ended = matches!(polled, Poll::Ready(None)) || self.body.is_end_stream();
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
