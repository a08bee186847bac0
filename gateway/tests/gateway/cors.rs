//! Pages from other origins.

use crate::harness::{Gateway, route};
use crate::mocks::{Mock, auth};

const ALLOWED: &str = "access-control-allow-origin";
const APP: (&str, &str) = ("origin", "https://app.test");

async fn start(cors: &str) -> Gateway {
    let upstream = Mock::start().await.url;
    let routes = route("/", &upstream, "user") + &route("/public", &upstream, "public");
    Gateway::start(&format!("{cors}\n{}{routes}", auth(&Mock::provider(&[]).await.url))).await
}

#[tokio::test]
async fn a_listed_origin_passes_its_preflight_and_can_read_even_a_refusal() {
    let gateway = start("[cors]\norigins = ['https://app.test']").await;
    let asks =
        [APP, ("access-control-request-method", "PUT"), ("access-control-request-headers", "authorization")];

    let preflight = gateway.call("OPTIONS", "/", &asks).await;
    let refusal = gateway.get("/", &[APP]).await;

    assert_eq!((preflight.status, preflight.header(ALLOWED)), (204, APP.1));
    assert_eq!(preflight.header("access-control-allow-methods"), "PUT");
    assert_eq!(preflight.header("access-control-allow-headers"), "authorization");
    assert_eq!((refusal.status, refusal.header(ALLOWED), refusal.header("vary")), (401, APP.1, "origin"));
    assert_eq!(gateway.get("/public", &[("origin", "https://other.test")]).await.header(ALLOWED), "");
    gateway.call("OPTIONS", "/", &[APP]).await.problem(401);
}

#[tokio::test]
async fn no_origin_is_allowed_by_default_and_a_star_allows_all() {
    assert_eq!(start("").await.get("/public", &[APP]).await.header(ALLOWED), "");
    assert_eq!(start("[cors]\norigins = ['*']").await.get("/public", &[APP]).await.header(ALLOWED), "*");
}

#[tokio::test]
async fn a_preflight_counts_against_the_address_and_a_page_can_read_the_429() {
    let limit = "[limits]\nper_ip = { per_second = 0.001, burst = 1 }";
    let gateway = start(&format!("[cors]\norigins = ['https://app.test']\n{limit}")).await;

    let preflight = gateway.call("OPTIONS", "/", &[APP, ("access-control-request-method", "PUT")]).await;
    let refusal = gateway.get("/public", &[APP]).await;

    assert_eq!((preflight.status, preflight.header("access-control-max-age")), (204, "600"));
    assert_eq!((refusal.status, refusal.header(ALLOWED)), (429, APP.1));
    assert_eq!(refusal.header("access-control-expose-headers"), "*");
    assert_ne!(refusal.header("x-request-id"), "");
}

#[tokio::test]
async fn an_options_request_that_is_no_preflight_reaches_the_upstream() {
    let reply =
        start("[cors]\norigins = ['https://app.test']").await.call("OPTIONS", "/public", &[APP]).await;
    assert_eq!(reply.json()["method"], "OPTIONS");
    assert_eq!(reply.header(ALLOWED), APP.1);
}

#[tokio::test]
async fn an_upstream_cannot_allow_an_origin_that_is_not_listed() {
    let gateway = start("[cors]\norigins = ['https://app.test']").await;
    let reply = gateway.get("/public/any-origin", &[("origin", "https://other.test")]).await;
    assert_eq!((reply.status, reply.header(ALLOWED)), (200, ""));
}
