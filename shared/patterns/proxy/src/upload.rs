//! Watches a streamed request body, to tell a slow client from a silent upstream.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use tokio::time::{Instant, sleep_until};

use crate::{Body, BoxError, Error, Settings};

/// What each byte buys back of a client's patience: a body must average 1,000 bytes a second.
/// Otherwise a byte now and then would hold a place in the breaker for ever.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);

/// The turn can pass to the other party, whose deadline may be nearer, and nothing wakes us for that.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// The forwarding side's view of a body that the connection's task is sending.
#[derive(Clone)]
pub struct Upload(Arc<Mutex<Progress>>);

struct Progress {
    waiting_for: Party,
    since: Instant,
    /// How much longer the client may keep us waiting.
    patience: Duration,
    ended: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Party {
    Client,
    Upstream,
}

impl Upload {
    /// A body that is empty or in memory needs no watching.
    pub fn watch(body: Body, settings: &Settings) -> (Body, Option<Self>) {
        if let Some(buffered) = body.copy() {
            return (buffered, None);
        }
        let patience = settings.client_patience;
        let progress =
            Progress { waiting_for: Party::Upstream, since: Instant::now(), patience, ended: false };
        let upload = Self(Arc::new(Mutex::new(progress)));
        (Body::stream(Watched { body, upload: upload.clone(), most_patience: patience }), Some(upload))
    }

    /// Returns once either party has kept the request waiting too long.
    pub async fn stalled(&self, timeout: Duration) -> Error {
        self.progress().since = Instant::now();
        loop {
            let Progress { waiting_for, since, patience, .. } = *self.progress();
            let (deadline, error) = match waiting_for {
                Party::Client => (since + patience, Error::SlowBody),
                Party::Upstream => (since + timeout, Error::TimedOut),
            };
            let now = Instant::now();
            if deadline <= now {
                return error;
            }
            sleep_until(deadline.min(now + LOOK_EVERY)).await;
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
    most_patience: Duration,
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
            progress.patience = progress.patience.saturating_sub(now - progress.since);
        }
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            let bytes = u32::try_from(frame.data_ref().map_or(0, Bytes::len)).unwrap_or(u32::MAX);
            progress.patience = (progress.patience + TIME_PER_BYTE * bytes).min(self.most_patience);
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
