//! Clients that are slow on purpose, on a paused clock.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream;
use http::Response;
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tower::service_fn;

/// Sends `request` to a server with an endless reply, reads nothing, and returns how long the server kept
/// the connection.
async fn kept_after(request: &str) -> Duration {
    let listener = server::listen(([127, 0, 0, 1], 0).into()).await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    client.write_all(request.as_bytes()).await.unwrap();
    let (report, mut connections) = mpsc::unbounded_channel();
    let service_for = move |_| {
        let alive = Arc::new(());
        report.send(Arc::downgrade(&alive)).unwrap();
        service_fn(move |_| {
            let _held_by_the_connection = &alive;
            let chunk = || Ok::<_, Infallible>(Frame::data(Bytes::from_static(&[0; 65_536])));
            ready(Ok::<_, Infallible>(Response::new(StreamBody::new(stream::repeat_with(chunk)))))
        })
    };
    tokio::spawn(server::Server::default().serve(listener, service_for, CancellationToken::new()));

    let connection = connections.recv().await.unwrap();
    let (paused_clock, real_clock) = (tokio::time::Instant::now(), Instant::now());
    while connection.strong_count() > 0 {
        assert!(real_clock.elapsed() < Duration::from_secs(60), "the connection is never closed");
        sleep(Duration::from_secs(1)).await;
    }
    paused_clock.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_ends_its_headers_is_dropped() {
    assert!(kept_after("GET / HTTP/1.1\r\n").await >= Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_reads_its_reply_is_dropped() {
    assert!(kept_after("GET / HTTP/1.1\r\n\r\n").await >= Duration::from_secs(30));
}
