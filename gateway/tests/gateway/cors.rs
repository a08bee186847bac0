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
