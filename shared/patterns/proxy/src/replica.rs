//! One address of an upstream: its breaker and its connections.
//!
//! The pool is our own, and not that of hyper-util's `Client`, which all threads share. With that client the
//! gateway served about 9% fewer requests per CPU-second on one core, and 20% fewer on two, where a request
//! often gets a connection that another thread drives. That client also drops a request when it cannot
//! connect, so a streamed upload could not go to the next replica.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use breaker::Breaker;
use http::{HeaderValue, Uri};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::rt::{Read, Write};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use crate::{BadUpstream, Body, BoxError};

/// Allows for two lost SYNs, and still leaves time to try another replica.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// A connection that has been idle for longer is not reused, because the replica may be about to close it,
/// and a POST sent just then could not be retried. Node and Apache close idle connections after 5 s.
const IDLE_LIMIT: Duration = Duration::from_secs(1);
/// An event stream may be silent for hours, so it has no timeout. TCP keepalive ends it if the upstream's host is gone.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);
/// The most that one connection holds of a body, in each direction. A reply's headers must fit in it too.
const MAX_BUFFER_BYTES: usize = 128 * 1024;

pub struct Connection {
    pub sender: SendRequest<Body>,
    /// Does the connection's I/O. It is aborted on drop, or after a timeout it would go on waiting to write
    /// to an upstream that has stopped reading.
    task: AbortOnDropHandle<hyper::Result<()>>,
}

pub struct Replica {
    pub address: String,
    pub host: HeaderValue,
    pub breaker: Breaker,
    uri: Uri,
    tls: Option<HttpsConnector<HttpConnector>>,
    /// One for each thread. With a runtime per thread, a request then never waits on another thread's task.
    pools: Box<[Pool]>,
}

impl Replica {
    pub fn new(upstream: &str, address: &str, settings: breaker::Settings) -> Result<Self, BadUpstream> {
        let uri: Uri = address.parse().map_err(|_| BadUpstream::Address)?;
        let authority = uri.authority().filter(|authority| {
            let has_valid_port = authority.as_str() == authority.host() || authority.port_u16().is_some();
            has_valid_port && !authority.host().is_empty() && !authority.as_str().contains('@')
        });
        let (Some(scheme @ ("http" | "https")), Some(authority), "/", None) =
            (uri.scheme_str(), authority, uri.path(), uri.query())
        else {
            return Err(BadUpstream::Address);
        };
        let address = format!("{scheme}://{authority}");
        let tls = (scheme == "https")
            .then(|| HttpsConnectorBuilder::new().with_provider_and_platform_verifier(default_provider()));
        Ok(Self {
            host: HeaderValue::from_str(authority.as_str()).map_err(|_| BadUpstream::Address)?,
            breaker: Breaker::new(format!("{upstream} {address}"), settings),
            tls: tls.transpose()?.map(|tls| tls.https_only().enable_http1().wrap_connector(tcp())),
            pools: (0..*THREADS).map(|_| Pool::default()).collect(),
            address,
            uri,
        })
    }

    pub async fn connect(&self) -> Result<Connection, BoxError> {
        let connecting = async {
            match &self.tls {
                Some(tls) => handshake(tls.clone().oneshot(self.uri.clone()).await?).await,
                None => handshake(tcp().oneshot(self.uri.clone()).await?).await,
            }
        };
        // Boxed, so that the many requests that reuse a connection do not carry this large future.
        Box::pin(timeout(CONNECT_TIMEOUT, connecting)).await?
    }

    pub fn pool(&self) -> &Pool {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SLOT: usize = NEXT.fetch_add(1, Ordering::Relaxed) % *THREADS);
        &self.pools[SLOT.with(|slot| *slot)]
    }
}

static THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    tcp.set_keepalive_interval(Some(TCP_KEEPALIVE));
    tcp.enforce_http(false);
    tcp
}

async fn handshake(stream: impl Read + Write + Unpin + Send + 'static) -> Result<Connection, BoxError> {
    let (sender, task) = http1::Builder::new().max_buf_size(MAX_BUFFER_BYTES).handshake(stream).await?;
    Ok(Connection { sender, task: AbortOnDropHandle::new(tokio::spawn(task)) })
}

/// Idle connections, the most recently used last.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<VecDeque<(Connection, Instant)>>>);

impl Pool {
    pub fn take(&self) -> Option<Connection> {
        let (mut idle, now) = (self.idle(), Instant::now());
        while idle.pop_front_if(|(_, since)| now - *since > IDLE_LIMIT).is_some() {}
        std::iter::from_fn(|| idle.pop_back())
            .map(|(connection, _)| connection)
            .find(|it| it.sender.is_ready())
    }

    /// Keeps the connection once its reply has been read to the end.
    pub fn give_back(&self, mut connection: Connection) {
        if connection.sender.is_ready() {
            return self.idle().push_back((connection, Instant::now()));
        }
        let pool = self.clone();
        tokio::spawn(async move {
            match connection.sender.ready().await {
                Ok(()) => pool.idle().push_back((connection, Instant::now())),
                Err(_) => drop(connection.task.detach()),
            }
        });
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<(Connection, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
