//! Long bodies in both directions, and who is blamed when one stops.

use std::time::Duration;

use breaker::State;
use proxy::Settings;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, repeat, sink};
use tokio::join;
use tokio::time::sleep;

use crate::failures::{open_on_first_failure, states};
use crate::wire::{Mock, OK, Wire, within_a_minute};

const TIMEOUT: Duration = Duration::from_secs(2);
const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

/// The two ends of a proxy, once the head of an upload of `length` bytes has passed.
async fn uploading(length: u64, settings: Settings) -> (Wire, Wire, proxy::Upstream) {
    let mock = Mock::start().await;
    let upstream = mock.upstream(settings);
    let mut client = Wire::through(&upstream).await;
    client.say(&format!("PUT / HTTP/1.1\r\nhost: front\r\ncontent-length: {length}\r\n\r\n")).await;
    let mut server = mock.accept().await;
    server.head().await;
    (client, server, upstream)
}

#[tokio::test]
async fn a_reply_streams_piece_by_piece_for_three_times_the_timeout() {
    let (mut client, mut server, _) =
        uploading(0, Settings { timeout: TIMEOUT, ..open_on_first_failure() }).await;
    server.say(CHUNKED).await;
    assert_eq!(client.status().await, 200);
    for _ in 0..3 {
        sleep(TIMEOUT).await;
        server.say("4\r\nbeat\r\n").await;
        client.until("beat\r\n").await;
    }
    server.say("0\r\n\r\n").await;
    assert_eq!(client.head().await, "0\r\n\r\n");
}

#[tokio::test]
async fn a_reply_that_breaks_off_has_no_clean_end() {
    let (mut client, mut server, _) = uploading(0, open_on_first_failure()).await;
    server.say(&format!("{CHUNKED}4\r\nhalf\r\n")).await;
    client.until("half\r\n").await;
    drop(server);
    assert!(client.is_closed().await);
}

#[tokio::test]
async fn a_client_that_leaves_a_stream_frees_the_upstreams_connection() {
    let (mut client, mut server, _) = uploading(0, open_on_first_failure()).await;
    server.say(CHUNKED).await;
    client.head().await;
    drop(client);
    assert!(server.is_closed().await);
}

#[tokio::test]
async fn the_timeout_starts_when_the_upload_ends() {
    let (mut client, mut server, upstream) =
        uploading(4, Settings { timeout: TIMEOUT, ..open_on_first_failure() }).await;
    for piece in ["ab", "cd"] {
        sleep(TIMEOUT).await;
        assert_eq!(states(&upstream), [State::Closed]);
        client.say(piece).await;
        server.until(piece).await;
    }
    assert_eq!(client.status().await, 504);
    assert_eq!(states(&upstream), [State::Open]);
}

#[tokio::test]
async fn an_upload_of_a_gigabyte_passes() {
    const GIGABYTE: u64 = 1 << 30;
    let (mut client, mut server, _) = uploading(GIGABYTE, open_on_first_failure()).await;
    let (megabyte, mut buffer) = (vec![7; 1 << 20], vec![0; 1 << 20]);
    // Each megabyte is read before the next is sent, which a proxy that buffers could not allow.
    for _ in 0..GIGABYTE >> 20 {
        let (sent, received) = join!(client.0.write_all(&megabyte), server.0.read_exact(&mut buffer));
        sent.and(received).unwrap();
        assert!(buffer == megabyte);
    }
    server.say(OK).await;
    assert_eq!(client.status().await, 200);
}

#[tokio::test]
async fn an_upstream_that_stops_reading_gives_504() {
    let (mut client, _server, upstream) =
        uploading(1 << 40, Settings { timeout: TIMEOUT, ..open_on_first_failure() }).await;
    // This ends when the proxy gives up and closes.
    within_a_minute(copy(&mut repeat(0), &mut client.0)).await.unwrap_err();
    assert_eq!(states(&upstream), [State::Open]);
}

#[tokio::test]
async fn a_trickling_client_is_cut_off_and_the_replica_is_not_blamed() {
    let settings = Settings { client_patience: Duration::from_millis(500), ..open_on_first_failure() };
    let (mut client, mut server, upstream) = uploading(1000, settings).await;
    let trickle = async {
        while client.0.write_all(b"a").await.is_ok() {
            sleep(Duration::from_millis(100)).await;
        }
    };

    let mut nowhere = sink();
    let ((), received) = join!(trickle, copy(&mut server.0, &mut nowhere));

    assert!(received.unwrap() < 1000);
    assert_eq!(states(&upstream), [State::Closed]);
}

#[tokio::test]
async fn a_client_that_stops_in_its_body_gets_408() {
    let settings = Settings { client_patience: Duration::from_millis(500), ..open_on_first_failure() };
    let (mut client, _server, _) = uploading(1000, settings).await;
    assert_eq!(client.status().await, 408);
}

#[tokio::test]
async fn a_body_that_is_cut_short_is_not_the_replicas_fault() {
    let (mut client, mut server, upstream) = uploading(1000, open_on_first_failure()).await;
    client.0.shutdown().await.unwrap();
    assert!(server.is_closed().await);
    assert_eq!(client.status().await, 400);
    assert_eq!(states(&upstream), [State::Closed]);
}

#[tokio::test]
async fn hanging_up_on_an_upload_does_not_open_the_breaker() {
    let (mut client, server, upstream) = uploading(1000, open_on_first_failure()).await;
    drop(server);
    assert_eq!(client.status().await, 502);
    assert_eq!(states(&upstream), [State::Closed]);
}
