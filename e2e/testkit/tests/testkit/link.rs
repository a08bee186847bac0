//! Each fault of a link, as its two ends see it.

use std::time::{Duration, Instant};

use testkit::Link;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const A_WHILE: Duration = Duration::from_millis(100);

async fn connected() -> (TcpStream, Link, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let link = Link::to(listener.local_addr().unwrap()).await;
    let client = TcpStream::connect(link.address()).await.unwrap();
    (client, link, listener.accept().await.unwrap().0)
}

async fn send(from: &mut TcpStream, to: &mut TcpStream) -> Option<u8> {
    from.write_u8(7).await.unwrap();
    to.read_u8().await.ok()
}

#[tokio::test]
async fn a_cut_closes_connections_even_if_it_is_healed_at_once() {
    let (mut client, link, mut server) = connected().await;
    link.cut();
    link.heal();
    assert_eq!(send(&mut client, &mut server).await, None);
}

#[tokio::test]
async fn a_freeze_holds_bytes_until_it_is_healed() {
    let (mut client, link, mut server) = connected().await;
    link.freeze();
    assert!(tokio::time::timeout(A_WHILE, send(&mut client, &mut server)).await.is_err());
    link.heal();
    assert_eq!(server.read_u8().await.unwrap(), 7);
}

#[tokio::test]
async fn a_delay_makes_bytes_late() {
    let (mut client, link, mut server) = connected().await;
    link.delay(A_WHILE);
    let sent = Instant::now();
    assert_eq!(send(&mut client, &mut server).await, Some(7));
    assert!(sent.elapsed() >= A_WHILE);
}

#[tokio::test]
async fn requests_still_arrive_when_replies_do_not() {
    for fault in [Link::drop_replies, Link::half_close] {
        let (mut client, link, mut server) = connected().await;
        fault(&link);
        assert_eq!(send(&mut client, &mut server).await, Some(7));
        assert_eq!(send(&mut server, &mut client).await, None);
    }
}
