//! The accept loop, with the timeouts and caps that `axum::serve` leaves out.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use tracing::warn;

use crate::drain::Drain;
use crate::problem;
use crate::socket::Socket;

/// The default cap on a listener's connections, which bounds its memory.
pub const MAX_CONNECTIONS: u32 = 10_000;
/// Connections past the cap get a 503, this many at a time. Further ones are closed at once.
const MAX_REFUSALS: usize = 1_000;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);
/// Closes connections that are idle or that trickle their headers. Clients must keep theirs for less.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Well over what the gateway lets in, so that the gateway is the one to refuse, with a reason.
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// The most that one connection holds of a body, in each direction.
const MAX_BUFFER_BYTES: usize = 128 * 1024;
/// Room for a burst of new connections. A client that finds the queue full waits a second to try again.
const BACKLOG: u32 = 4096;
/// Accepting fails when file descriptors run out, and an immediate retry would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

type BoxError = Box<dyn Error + Send + Sync>;

/// Binds an address, and names it if that fails.
pub async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    bind(address).with_context(|| format!("cannot listen on {address}"))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// [`Server::serve`] with the default cap.
pub async fn serve<S, B>(
    listener: TcpListener,
    service_for: impl Fn(SocketAddr) -> S,
    stop: CancellationToken,
) where
    S: tower::Service<Request<Incoming>, Response = Response<B>, Future: Send, Error: Into<BoxError>>,
    S: Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    Server::new(MAX_CONNECTIONS).serve(listener, service_for, stop).await;
}

/// Clones share one cap on connections, so that several threads can serve one port.
#[derive(Clone)]
pub struct Server {
    places: Arc<Semaphore>,
    refusals: Arc<Semaphore>,
}

impl Server {
    pub fn new(max_connections: u32) -> Self {
        let places = Arc::new(Semaphore::new(max_connections as usize));
        Self { places, refusals: Arc::new(Semaphore::new(MAX_REFUSALS)) }
    }

    /// Serves each connection with `service_for(peer)` until `stop`, then lets requests in flight finish.
    pub async fn serve<S, B>(
        self,
        listener: TcpListener,
        service_for: impl Fn(SocketAddr) -> S,
        stop: CancellationToken,
    ) where
        S: tower::Service<Request<Incoming>, Response = Response<B>, Future: Send, Error: Into<BoxError>>,
        S: Clone + Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        http.max_header_size(MAX_HEADER_BYTES).max_buf_size(MAX_BUFFER_BYTES);
        let connections = Drain::new(stop.clone());
        let admit = |stream: TcpStream, peer: SocketAddr| {
            let socket = TokioIo::new(Socket::new(stream));
            if let Ok(place) = self.places.clone().try_acquire_owned() {
                let service =
                    TowerToHyperService::new(service_for(peer).map_response(connections.farewell()));
                connections.spawn(http.serve_connection(socket, service), place);
            } else if let Ok(place) = self.refusals.clone().try_acquire_owned() {
                tokio::spawn(refuse(socket, place));
            }
        };

        while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, peer)) => admit(stream, peer),
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
            // Other threads on this port get their share of a burst.
            yield_now().await;
        }
        close(listener).into_iter().for_each(|(stream, peer)| admit(stream, peer));
        connections.finish().await;
    }
}

/// Returns the connections that were waiting in the port's queue, which closing it would reset.
fn close(listener: TcpListener) -> Vec<(TcpStream, SocketAddr)> {
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let next = || {
        let (stream, peer) = listener.accept()?;
        stream.set_nonblocking(true)?;
        io::Result::Ok((TcpStream::from_std(stream)?, peer))
    };
    (0..BACKLOG).map_while(|_| next().ok()).collect()
}

async fn refuse(socket: TokioIo<Socket>, _place: OwnedSemaphorePermit) {
    metrics::counter!("http_connections_refused_total").increment(1);
    let busy = service_fn(|_| async {
        let detail = "Too many connections are open. Try again soon.";
        io::Result::Ok(problem::response::<Full<Bytes>>(StatusCode::SERVICE_UNAVAILABLE, detail))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
    // However this ends, the connection is closed, which is all that is left to do.
    let _ = timeout(REFUSAL_TIMEOUT, http.serve_connection(socket, busy)).await;
}
