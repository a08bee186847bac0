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
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::{Service, ServiceExt};
use tracing::warn;

use crate::drain::Drain;
use crate::problem;
use crate::socket::Socket;

/// The default cap on a listener's connections, which bounds its memory.
pub const MAX_CONNECTIONS: u32 = 10_000;
/// Connections past the cap get a 503, this many at a time. Further ones are closed at once.
const MAX_REFUSALS: usize = 1_000;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);
/// Closes connections that are idle or that trickle their headers. A client's pool must drop idle ones sooner.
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

/// Binds an address. The error names it.
pub async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    bind(address).with_context(|| format!("cannot listen on {address}"))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Clones share one cap on connections, so that several threads can serve one port.
#[derive(Clone)]
pub struct Server {
    connections: Arc<Semaphore>,
    refusals: Arc<Semaphore>,
}

impl Default for Server {
    fn default() -> Self {
        Self::new(MAX_CONNECTIONS)
    }
}

impl Server {
    pub fn new(max_connections: u32) -> Self {
        let connections = Arc::new(Semaphore::new(max_connections as usize));
        Self { connections, refusals: Arc::new(Semaphore::new(MAX_REFUSALS)) }
    }

    /// Serves each connection with `service_for(peer)` until `stop`, then lets requests in flight finish.
    pub async fn serve<S, B>(
        self,
        listener: TcpListener,
        service_for: impl Fn(SocketAddr) -> S,
        stop: CancellationToken,
    ) where
        S: Service<Request<Incoming>, Response = Response<B>, Future: Send, Error: Into<BoxError>>,
        S: Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        http.max_header_size(MAX_HEADER_BYTES).max_buf_size(MAX_BUFFER_BYTES);
        let drain = Drain::new(stop.clone());
        let admit = |stream: TcpStream, peer: SocketAddr| {
            let socket = TokioIo::new(Socket::new(stream));
            if let Ok(permit) = self.connections.clone().try_acquire_owned() {
                let service = to_hyper(service_for(peer).map_response(drain.close_after_stop()));
                drain.spawn(http.serve_connection(socket, service), permit);
            } else if let Ok(permit) = self.refusals.clone().try_acquire_owned() {
                tokio::spawn(refuse(socket, permit));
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
            // Without this, one thread would accept a whole burst, and the other threads on this port none.
            yield_now().await;
        }
        close(listener).into_iter().for_each(|(stream, peer)| admit(stream, peer));
        drain.finish().await;
    }
}

/// hyper-util's `TowerToHyperService` clones the service for each request. For a stack of layers that is
/// many atomic counters which all threads share. This lock belongs to one connection.
fn to_hyper<S, R>(
    service: S,
) -> impl hyper::service::Service<Request<Incoming>, Response = Response<R>, Error = BoxError, Future: Send>
where
    S: Service<Request<Incoming>, Response = Response<R>, Future: Send, Error: Into<BoxError>> + Send,
    R: Body,
{
    let service = Arc::new(Mutex::new(service));
    service_fn(move |request| {
        let service = service.clone();
        async move {
            let reply = service.lock().await.ready().await.map_err(Into::into)?.call(request);
            reply.await.map_err(Into::into)
        }
    })
}

/// Closes the port, but first accepts the connections in its backlog, which the kernel would otherwise reset.
fn close(listener: TcpListener) -> Vec<(TcpStream, SocketAddr)> {
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    let next = || {
        let (stream, peer) = listener.accept()?;
        stream.set_nonblocking(true)?;
        io::Result::Ok((TcpStream::from_std(stream)?, peer))
    };
    (0..BACKLOG).map_while(|_| next().ok()).collect()
}

async fn refuse(socket: TokioIo<Socket>, _permit: OwnedSemaphorePermit) {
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
