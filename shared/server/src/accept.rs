//! The accept loop, with the timeouts and caps that `axum::serve` leaves out.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

/// Closes connections that are idle or that trickle their headers. Clients must keep theirs for less.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Room for the largest tokens and cookies.
const MAX_HEADER_BYTES: usize = 32 * 1024;
/// Further connections wait in the kernel's queue, which bounds our memory.
const MAX_CONNECTIONS: usize = 10_000;
/// Under the ten seconds that Docker allows between SIGTERM and SIGKILL.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(8);
/// Accepting fails when file descriptors run out, and an immediate retry would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

type BoxError = Box<dyn Error + Send + Sync>;

/// Binds an address, and names it if that fails.
pub async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Serves each connection with `service_for(peer)` until `stop`, then lets requests in flight finish.
pub async fn serve<S, B>(
    listener: TcpListener,
    service_for: impl Fn(SocketAddr) -> S,
    stop: CancellationToken,
) where
    S: tower::Service<Request<Incoming>, Response = Response<B>, Future: Send, Error: Into<BoxError>>,
    S: Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_header_size(MAX_HEADER_BYTES);
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let connections = GracefulShutdown::new();

    let accept = || async { (places.clone().acquire_owned().await, listener.accept().await) };
    while let Some((place, accepted)) = stop.run_until_cancelled(accept()).await {
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        // This fails only on a connection that is already gone, which the first read reports.
        let _ = stream.set_nodelay(true);
        let service = TowerToHyperService::new(service_for(peer));
        let connection = connections.watch(http.serve_connection(TokioIo::new(stream), service));
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                debug!(%error, %peer, "connection ended");
            }
            drop(place);
        });
    }

    drop(listener);
    if timeout(DRAIN_TIMEOUT, connections.shutdown()).await.is_err() {
        warn!("stopping with requests still in flight");
    }
}
