//! Reloading and stopping.

use futures::future::join_all;
use nix::sys::signal::Signal;
use testkit::eventually;
use tokio::io::AsyncWriteExt;
use tokio::join;
use tokio::net::TcpStream;

use crate::harness::{Gateway, NO_LIMITS, Reply, route};
use crate::mocks::Mock;

fn all_to(upstream: &Mock) -> String {
    format!("{NO_LIMITS}{}", route("/", &upstream.url, "public"))
}

#[tokio::test]
async fn a_reload_switches_routes_and_drops_no_request() {
    let (old, new) = (Mock::start().await, Mock::start().await);
    let gateway = Gateway::start(&all_to(&old)).await;
    let call_until_switched =
        || eventually(|| gateway.get("/", &[]), |reply| reply.json()["mock"] == new.url);

    let (slow, ()) = join!(gateway.get("/slow", &[]), async {
        old.reaches(1).await;
        join!(join_all((0..8).map(|_| call_until_switched())), async {
            old.reaches(20).await;
            gateway.reload(&all_to(&new));
        });
        old.release.cancel();
    });

    assert_eq!(slow.json()["mock"], old.url);
}

#[tokio::test]
async fn a_connection_that_was_open_before_a_reload_gets_the_new_routes() {
    let (old, new) = (Mock::start().await, Mock::start().await);
    let gateway = Gateway::start(&all_to(&old)).await;
    let mut connection = TcpStream::connect(&gateway.address).await.unwrap();
    connection.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    old.reaches(1).await;

    gateway.reload(&all_to(&new));
    gateway.logged("the settings were reloaded").await;
    connection.write_all(b"GET / HTTP/1.1\r\nconnection: close\r\n\r\n").await.unwrap();

    Reply::read(&mut connection).await;
    assert_eq!((old.requests(), new.requests()), (1, 1));
}

#[tokio::test]
async fn a_bad_file_leaves_the_old_routes_in_force() {
    let upstream = Mock::start().await;
    let gateway = Gateway::start(&all_to(&upstream)).await;

    gateway.reload(&route("/", "nowhere", "public"));

    assert!(gateway.logged("the old settings stay in force").await.contains("line 5"));
    assert_eq!(gateway.get("/", &[]).await.status, 200);
}

#[tokio::test]
async fn sigterm_closes_the_port_finishes_the_requests_and_exits_cleanly() {
    let upstream = Mock::start().await;
    let mut gateway = Gateway::start(&all_to(&upstream)).await;

    let (slow, ()) = join!(gateway.get("/slow", &[]), async {
        upstream.reaches(1).await;
        gateway.signal(Signal::SIGTERM);
        eventually(|| TcpStream::connect(&gateway.address), Result::is_err).await.unwrap_err();
        upstream.release.cancel();
    });

    assert_eq!(slow.status, 200);
    assert!(gateway.exit().await.success());
}
