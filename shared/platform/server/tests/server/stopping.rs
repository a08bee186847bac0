//! Stopping, as a client with a kept connection meets it.

use std::convert::Infallible;

use bytes::Bytes;
use http::Response;
use http_body_util::Empty;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;
use tower::service_fn;

#[tokio::test]
async fn a_write_sent_just_after_the_port_closes_is_answered_and_told_to_leave() {
    let listener = server::listen(([127, 0, 0, 1], 0).into()).await.unwrap();
    let (address, stop) = (listener.local_addr().unwrap(), CancellationToken::new());
    // It is still in the port's queue at the stop.
    let mut client = TcpStream::connect(address).await.unwrap();
    stop.cancel();
    let answer = service_fn(async |_| Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new())));
    let serving = tokio::spawn(server::Server::default().serve(listener, move |_| answer, stop));
    while TcpStream::connect(address).await.is_ok() {
        yield_now().await;
    }

    client.write_all(b"POST / HTTP/1.1\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    client.read_to_string(&mut reply).await.unwrap();
    drop(client);

    assert!(reply.starts_with("HTTP/1.1 200") && reply.contains("connection: close"), "{reply}");
    serving.await.unwrap();
}
