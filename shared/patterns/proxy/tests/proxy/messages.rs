//! What is sent is what arrives.

use proxy::{BadUpstream, Settings, Upstream};

use crate::wire::{Mock, OK, Wire, long_timeouts};

/// The two ends of a proxy, after the client has sent `request`.
async fn sent(request: &str) -> (Wire, Wire) {
    let mock = Mock::start().await;
    let mut client = Wire::through(&mock.upstream(long_timeouts())).await;
    client.say(request).await;
    (client, mock.accept().await)
}

#[tokio::test]
async fn path_and_query_arrive_exactly_as_sent() {
    let target = "/a%2Fb/a%2520b/../caf%C3%A9?q=a%26b+c";
    for origin in ["", "http://other.test"] {
        let (_client, mut server) =
            sent(&format!("GET {origin}{target} HTTP/1.1\r\nhost: front\r\n\r\n")).await;
        let host = server.0.get_ref().local_addr().unwrap();
        assert_eq!(server.head().await, format!("GET {target} HTTP/1.1\r\nhost: {host}\r\n\r\n"));
    }
}

#[tokio::test]
async fn connection_level_headers_stop_at_the_proxy_and_all_others_pass() {
    let hop = "connection: keep-alive, X-Hop\r\nx-hop: 1\r\nkeep-alive: timeout=5\r\nproxy-connection: x\r\n\
               te: trailers\r\nupgrade: h2c\r\nx-kept: 1\r\n";
    let (mut client, mut server) = sent(&format!("GET / HTTP/1.1\r\nhost: front\r\n{hop}\r\n")).await;
    let redirect = "location: /next\r\nset-cookie: a=1\r\nset-cookie: b=2\r\n";

    let request =
        server.answer(&format!("HTTP/1.1 302 Found\r\n{hop}{redirect}content-length: 0\r\n\r\n")).await;
    let reply = client.head().await;

    assert!(reply.starts_with("HTTP/1.1 302 Found\r\n"), "{reply}");
    assert!(redirect.split_inclusive('\n').all(|line| reply.contains(line)), "{reply}");
    for head in [request, reply] {
        assert!(head.contains("x-kept: 1"), "{head}");
        for name in ["connection", "x-hop", "keep-alive", "\nte:", "upgrade"] {
            assert!(!head.contains(name), "{head}");
        }
    }
}

#[tokio::test]
async fn replies_without_a_body_end_at_once_and_leave_both_connections_usable() {
    let get = "GET / HTTP/1.1\r\nhost: front\r\n\r\n";
    let (mut client, mut server) = sent(get).await;
    server.answer("HTTP/1.1 204 No Content\r\n\r\n").await;
    assert_eq!(client.status().await, 204);

    client.say(get).await;
    server.answer("HTTP/1.1 304 Not Modified\r\ncontent-length: 5\r\n\r\n").await;
    assert_eq!(client.status().await, 304);

    client.say("HEAD / HTTP/1.1\r\nhost: front\r\n\r\n").await;
    server.answer("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n").await;
    assert!(client.head().await.contains("content-length: 5"));

    client.say(get).await;
    server.answer("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello").await;
    assert_eq!(client.status().await, 200);
    assert_eq!(client.until("o").await, "hello");
}

#[tokio::test]
async fn a_length_beside_chunks_does_not_reach_the_upstream() {
    let framing = "content-length: 3\r\ntransfer-encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n";
    let (mut client, mut server) = sent(&format!("POST / HTTP/1.1\r\nhost: front\r\n{framing}")).await;

    assert!(!server.head().await.contains("content-length"));
    assert_eq!(server.head().await, "5\r\nhello\r\n0\r\n\r\n");
    server.say(OK).await;
    assert_eq!(client.status().await, 200);
}

#[test]
fn an_address_is_a_scheme_a_host_and_a_port() {
    let upstream = |address| Upstream::new("mock", [address], Settings::default());
    for good in ["http://a.test", "http://a.test:80/", "http://[::1]:80", "http://[::1]"] {
        assert!(upstream(good).is_ok(), "{good}");
    }
    for bad in [
        "",
        "a.test:80",
        "ftp://a.test",
        "http://a.test/v1",
        "http://a.test?q",
        "http://u:p@a.test",
        "http://a.test:99999",
    ] {
        assert!(matches!(upstream(bad), Err(BadUpstream::Address)), "{bad}");
    }
    assert!(matches!(Upstream::new("mock", [""; 0], Settings::default()), Err(BadUpstream::Empty)));
}
