//! Request ids, traces, metrics and logs.

use nix::sys::signal::Signal;
use uuid::Uuid;

use crate::harness::{Gateway, route};
use crate::mocks::Mock;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

async fn start(environment: &[(&str, &str)]) -> Gateway {
    Gateway::start_with(&route("/shows", &Mock::start().await.url, "public"), environment).await
}

#[tokio::test]
async fn a_clients_request_id_is_kept_only_if_it_is_short_and_plain() {
    let gateway = start(&[]).await;
    let kept = gateway.get("/shows", &[("x-request-id", "order-42")]).await;
    assert_eq!(kept.header("x-request-id"), "order-42");
    assert_eq!(kept.json()["x-request-id"], "order-42");

    for id in ["", "two words", "<b>", "é", &"a".repeat(65)] {
        let reply = gateway.get("/shows", &[("x-request-id", id)]).await;
        assert_eq!(Uuid::parse_str(reply.header("x-request-id")).unwrap().get_version_num(), 7);
        assert_eq!(reply.json()["x-request-id"], reply.header("x-request-id"));
    }
    assert!(Uuid::parse_str(gateway.get("/nowhere", &[]).await.header("x-request-id")).is_ok());
}

#[tokio::test]
async fn a_valid_trace_is_continued_and_any_other_is_replaced() {
    let gateway = start(&[]).await;
    let seen =
        async |parent| gateway.get("/shows", &[("traceparent", parent), ("tracestate", "a=1")]).await.json();
    let continued = seen(PARENT).await;
    assert_eq!([&continued["traceparent"], &continued["tracestate"]], [PARENT, "a=1"]);

    let zeros = PARENT.replace(TRACE, &"0".repeat(32));
    for bad in ["", "nonsense", &PARENT.to_uppercase(), &zeros, &PARENT[1..]] {
        let replaced = seen(bad).await;
        let parent = replaced["traceparent"].as_str().unwrap();
        assert_eq!(Vec::from_iter(parent.split('-').map(str::len)), [2, 32, 16, 2]);
        assert!(parent != bad && replaced["tracestate"].is_null(), "{replaced}");
    }
}

#[tokio::test]
async fn with_a_collector_the_gateways_span_is_exported_and_is_the_upstreams_parent() {
    let collector = Mock::start().await;
    collector.show("");
    let mut gateway = start(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)]).await;

    let continued = gateway.get("/shows", &[("traceparent", PARENT)]).await.json();
    let started = gateway.get("/shows", &[]).await.json();
    gateway.signal(Signal::SIGTERM);
    assert!(gateway.exit().await.success());

    let exported: String =
        collector.received.lock().unwrap().iter().map(|byte| format!("{byte:02x}")).collect();
    let [continued, started] = [&continued, &started].map(|seen| seen["traceparent"].as_str().unwrap());
    assert!(continued.contains(TRACE) && continued != PARENT, "{continued}");
    for id in [PARENT, continued, started].iter().flat_map(|parent| parent.split('-')) {
        assert!(exported.contains(id), "{id} was not exported");
    }
}

#[tokio::test]
async fn metrics_are_labelled_by_route_and_status_and_never_by_path() {
    let gateway = start(&[]).await;
    for path in ["/shows/1", "/shows/2", "/made-up", "/metrics"] {
        gateway.get(path, &[]).await;
    }

    let page = gateway.internal("/metrics").await.body;

    let mut counts = Vec::from_iter(
        page.lines().filter_map(|line| line.strip_prefix("http_request_duration_seconds_count")),
    );
    counts.sort_unstable();
    assert_eq!(counts, [r#"{route="/shows/*",status="200"} 2"#, r#"{route="other",status="404"} 2"#]);
    assert!(page.contains("breaker_state{breaker=\"/shows/* http://127.0.0.1:"), "{page}");
}

#[tokio::test]
async fn the_access_log_has_both_ids_and_no_secret() {
    let gateway = start(&[("RUST_LOG", "gateway=debug")]).await;
    let headers = [("x-request-id", "order-42"), ("traceparent", PARENT), ("authorization", "Bearer hush")];

    gateway.get("/shows?signature=hush", &headers).await;

    let log = gateway.logged("order-42").await;
    assert!(log.contains(TRACE) && !log.contains("hush"), "{log}");
}
