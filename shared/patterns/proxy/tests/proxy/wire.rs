//! Both ends of a connection, byte by byte, and a proxy to put between them.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use proxy::{Body, Settings, Upstream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

pub const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

/// For tests that are not about time.
pub fn long_timeouts() -> Settings {
    Settings {
        timeout: Duration::from_secs(60),
        client_patience: Duration::from_secs(60),
        ..Settings::default()
    }
}

pub struct Mock {
    listener: TcpListener,
    pub address: String,
}

impl Mock {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { address: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    pub async fn accept(&self) -> Wire {
        Wire(BufReader::new(within_a_minute(self.listener.accept()).await.unwrap().0))
    }

    pub fn upstream(&self, settings: Settings) -> Upstream {
        Upstream::new("mock", [&self.address], settings).unwrap()
    }
}

/// An address that refuses connections. The socket keeps other tests off its port.
pub fn dead_address() -> (String, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()), socket)
}

pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    /// A client's connection to a proxy in front of `upstream`.
    pub async fn through(upstream: &Upstream) -> Self {
        let proxy = Mock::start().await;
        let client = TcpStream::connect(proxy.listener.local_addr().unwrap()).await.unwrap();
        let upstream = upstream.clone();
        let service = service_fn(move |request| relay(upstream.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(proxy.accept().await.0), service));
        Self(BufReader::new(client))
    }

    pub async fn say(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    pub async fn until(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            text.push(
                within_a_minute(self.0.read_u8()).await.unwrap_or_else(|_| panic!("ended: {text}")).into(),
            );
        }
        text
    }

    pub async fn head(&mut self) -> String {
        self.until("\r\n\r\n").await
    }

    pub async fn status(&mut self) -> u16 {
        self.head().await[9..12].parse().unwrap()
    }

    /// Reads a request that has no body, and sends `reply`.
    pub async fn answer(&mut self, reply: &str) -> String {
        let head = self.head().await;
        self.say(reply).await;
        head
    }

    pub async fn is_closed(&mut self) -> bool {
        !within_a_minute(self.0.fill_buf()).await.is_ok_and(|more| !more.is_empty())
    }
}

async fn relay(upstream: Upstream, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    Ok(match upstream.forward(request).await {
        Ok(response) => response.map(Body::from),
        Err(error) => Response::builder().status(error.status()).body(Body::default()).unwrap(),
    })
}

pub fn request(method: &str, body: &'static str) -> Request<Bytes> {
    Request::builder().method(method).uri("/").body(Bytes::from(body)).unwrap()
}

pub async fn within_a_minute<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("nothing came")
}
