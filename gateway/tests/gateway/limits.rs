//! Rates, sizes and connections.

use serde_json::json;
use testkit::eventually;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::harness::{Gateway, NO_LIMITS, Reply, route};
use crate::mocks::{Mock, Signer, auth};

/// Two requests, and no more for as long as a test lasts.
const TWO: &str = "{ per_second = 0.001, burst = 2 }";

async fn limited_by_address(trusted_proxies: &str) -> (Gateway, Mock) {
    let upstream = Mock::start().await;
    let route = route("/", &upstream.url, "public");
    let settings = format!("trusted_proxies = {trusted_proxies}\n[limits]\nper_ip = {TWO}\n{route}");
    (Gateway::start(&settings).await, upstream)
}

async fn statuses(gateway: &Gateway, forwarded_for: &[&str]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for list in forwarded_for {
        statuses.push(gateway.get("/", &[("x-forwarded-for", list)]).await.status);
    }
    statuses
}

#[tokio::test]
async fn clients_behind_a_trusted_proxy_are_limited_apart() {
    let (gateway, upstream) = limited_by_address("['127.0.0.1', '10.0.0.0/8']").await;
    let first = ["192.0.2.1", "198.51.100.7, 192.0.2.1:4711, 10.1.1.1", "nonsense, ::ffff:192.0.2.1"];
    assert_eq!(statuses(&gateway, &first).await, [200, 200, 429]);

    let refused = gateway.get("/", &[("x-forwarded-for", "192.0.2.1")]).await;
    let second =
        gateway.get("/", &[("x-forwarded-for", "192.0.2.2"), ("x-forwarded-proto", "https")]).await.json();

    assert!(refused.problem(429).contains("address"));
    assert!((800..=1000).contains(&refused.header("retry-after").parse().unwrap()));
    assert_eq!([&second["x-forwarded-for"], &second["x-forwarded-proto"]], ["192.0.2.2", "https"]);
    assert_eq!(upstream.requests(), 3);
}

#[tokio::test]
async fn a_direct_client_is_limited_by_its_real_address_whatever_it_claims() {
    let (gateway, _) = limited_by_address("['10.0.0.0/8']").await;
    let claims = ["x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "forwarded", "x-real-ip"];

    let seen = gateway.get("/", &claims.map(|name| (name, "192.0.2.1"))).await.json();

    assert!(!seen.to_string().contains("192.0.2.1"), "{seen}");
    assert_eq!([&seen["x-forwarded-for"], &seen["x-forwarded-host"]], ["127.0.0.1", "front.test"]);
    assert_eq!(statuses(&gateway, &["192.0.2.2", "192.0.2.3"]).await, [200, 429]);
}

#[tokio::test]
async fn a_wait_of_under_a_second_is_rounded_up() {
    let route = route("/", &Mock::start().await.url, "public");
    let gateway =
        Gateway::start(&format!("[limits]\nper_ip = {{ per_second = 1.1, burst = 1 }}\n{route}")).await;
    let refused = eventually(|| gateway.get("/", &[]), |reply| reply.status == 429).await;
    assert_eq!(refused.header("retry-after"), "1");
}

#[tokio::test]
async fn an_ipv6_network_counts_as_one_client() {
    let (gateway, _) = limited_by_address("['127.0.0.1']").await;
    let addresses = ["2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:0:1::1"];
    assert_eq!(statuses(&gateway, &addresses).await, [200, 200, 429, 200]);
}

#[tokio::test]
async fn a_user_is_limited_across_their_tokens_and_a_route_can_be_stricter() {
    let (key, upstream) = (Signer::new("one"), Mock::start().await.url);
    let settings = [
        auth(&Mock::provider(&[&key]).await.url),
        format!("[limits]\nper_user = {TWO}\n"),
        route("/", &upstream, "optional"),
        route("/login", &upstream, "public") + &format!("limit = {TWO}\n"),
    ];
    let gateway = Gateway::start(&settings.concat()).await;
    for session in 0..2 {
        assert_eq!(gateway.get_as("/", &key.token_with(json!({ "jti": session }))).await.status, 200);
        assert_eq!(gateway.get("/login", &[]).await.status, 200);
    }

    assert!(gateway.get_as("/", &key.token()).await.problem(429).contains("user"));
    assert!(gateway.get("/login", &[]).await.problem(429).contains("route"));
    assert_eq!(gateway.get_as("/", &key.token_with(json!({ "sub": "bo" }))).await.status, 200);
    assert_eq!(gateway.get("/", &[]).await.status, 200);
}

#[tokio::test]
async fn addresses_are_forgotten_once_their_allowance_is_whole() {
    let route = route("/", &Mock::start().await.url, "public") + &format!("limit = {TWO}\n");
    let gateway = Gateway::start(&format!("trusted_proxies = ['127.0.0.1']\n{route}")).await;
    for address in 0..100 {
        assert_eq!(statuses(&gateway, &[&format!("192.0.2.{address}")]).await, [200]);
    }
    // Each address is in two limits. The quick one lets it go, and the slow one must not.
    eventually(|| gateway.internal("/metrics"), |page| page.body.contains("gateway_rate_limit_keys 100\n"))
        .await;
}

#[tokio::test]
async fn oversized_heads_get_a_clear_refusal() {
    let upstream = Mock::start().await;
    let gateway = Gateway::start(&route("/", &upstream.url, "public")).await;

    assert_eq!(
        gateway.get(&format!("/{}", "a".repeat(8000)), &[("cookie", &"a".repeat(16_000))]).await.status,
        200
    );
    assert!(gateway.get(&format!("/?{}", "a".repeat(9000)), &[]).await.problem(414).contains("8192"));
    assert!(gateway.get("/", &[("cookie", &"a".repeat(17_000))]).await.problem(431).contains("16384"));
    assert!(gateway.get("/", &[("x-many", "1"); 90]).await.problem(431).contains("80"));
    assert_eq!(gateway.get("/", &[("cookie", &"a".repeat(200_000))]).await.status, 431);
    assert_eq!(upstream.requests(), 1);
}

#[tokio::test]
async fn connections_past_the_cap_get_503_until_the_slow_ones_are_gone() {
    let route = route("/", &Mock::start().await.url, "public");
    let gateway = Gateway::start(&format!("{NO_LIMITS}connections = 4\n{route}")).await;
    let mut slow = Vec::new();
    // More than the cap, because a probe below may hold a permit at the moment when one of these arrives.
    let refused = loop {
        let mut stream = TcpStream::connect(&gateway.address).await.unwrap();
        stream.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
        slow.push(stream);
        assert!(slow.len() < 100, "there is no cap");
        match gateway.get("/", &[]).await {
            Reply { status: 200, .. } => {}
            refused => break refused,
        }
    };
    assert!(refused.problem(503).contains("connections"));
    assert_eq!(gateway.internal("/health").await.status, 200);

    drop(slow);

    eventually(|| gateway.get("/", &[]), |reply| reply.status == 200).await;
}

#[tokio::test]
async fn a_client_that_is_still_uploading_can_read_its_refusal() {
    let gateway = Gateway::start(&route("/only", &Mock::start().await.url, "public")).await;
    let mut stream = TcpStream::connect(&gateway.address).await.unwrap();
    let request =
        format!("PUT /other HTTP/1.1\r\ncontent-length: 999999999\r\n\r\n{}", "a".repeat(8_000_000));

    stream.write_all(request.as_bytes()).await.unwrap();

    Reply::read(&mut stream).await.problem(404);
}
