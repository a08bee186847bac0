//! Which route a request takes, and what its upstream's failures look like.

use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use testkit::eventually;

use crate::harness::{Gateway, NO_LIMITS, route};
use crate::mocks::{Mock, auth, dead_address};

/// Everything is public but `/admin`, which has a public corner.
async fn guarded() -> Gateway {
    let upstream = Mock::start().await.url;
    let routes = [("/", "public"), ("/admin", "admin"), ("/admin/open", "public")];
    let routes = routes.map(|(prefix, access)| route(prefix, &upstream, access)).concat();
    Gateway::start(&format!("{}{NO_LIMITS}{routes}", auth(&Mock::provider(&[]).await.url))).await
}

#[tokio::test]
async fn the_longest_prefix_wins_on_whole_segments_in_any_order() {
    let (podcasts, fallback) = (Mock::start().await.url, Mock::start().await.url);
    let mut routes = [
        route("/podcasts", &podcasts, "public"),
        route("/podcasts/import", &podcasts, "user"),
        route("/", &fallback, "public"),
    ];
    for _ in 0..3 {
        routes.rotate_left(1);
        let gateway = Gateway::start(&(auth(&Mock::provider(&[]).await.url) + &routes.concat())).await;
        assert_eq!(gateway.get("/podcasts", &[]).await.json()["mock"], podcasts);
        assert_eq!(gateway.get("/podcasts/imports", &[]).await.json()["mock"], podcasts);
        assert_eq!(gateway.get("/podcasts-old", &[]).await.json()["mock"], fallback);
        gateway.get("/podcasts/import/1", &[]).await.problem(401);
    }
}

#[tokio::test]
async fn methods_and_exact_paths_narrow_a_route() {
    let upstream = Mock::start().await.url;
    let settings = [
        auth(&Mock::provider(&[]).await.url),
        route("/shows", &upstream, "user"),
        route("/shows", &upstream, "public") + "methods = ['GET']\n",
        route("/", &upstream, "public") + "exact = true\nmethods = ['GET']\n",
    ];
    let gateway = Gateway::start(&settings.concat()).await;

    assert_eq!(gateway.get("/shows/1", &[]).await.status, 200);
    assert_eq!(gateway.call("HEAD", "/shows/1", &[]).await.status, 200);
    gateway.call("DELETE", "/shows/1", &[]).await.problem(401);
    assert_eq!(gateway.get("/?page=1", &[]).await.status, 200);
    gateway.get("/other", &[]).await.problem(404);
    let wrong = gateway.call("POST", "/", &[]).await;
    wrong.problem(405);
    assert_eq!(wrong.header("allow"), "GET, HEAD");
}

#[tokio::test]
async fn only_the_prefix_is_stripped_and_the_rest_arrives_as_sent() {
    let upstream = Mock::start().await.url;
    let gateway = Gateway::start(&(route("/svc", &upstream, "public") + "strip_prefix = true\n")).await;
    let odd = "/a%2Fb/a%2520b/caf%C3%A9/.well-known//X/?q=a%26b+c&up=../..";
    for (sent, arrived) in [("", "/"), ("/", "/"), ("?q=1", "/?q=1"), ("/svc", "/svc"), (odd, odd)] {
        assert_eq!(gateway.get(&format!("/svc{sent}"), &[]).await.json()["target"], arrived);
    }
}

#[tokio::test]
async fn another_spelling_of_a_guarded_path_is_refused() {
    let gateway = guarded().await;
    for path in [
        "//admin",
        "/./admin",
        "/x/../admin",
        "/admin/open/..",
        "/admin/open/%2e%2E/x",
        "/admin/open/..%2Fx",
        "/admin/open/%252e%252e/x",
        "/admin/open/..;/x",
        "/admin/open/..\\x",
        "/%61dmin",
        "/%2561dmin",
        "/%2525252561dmin",
        "/ADMIN",
        "/admin%2Fx",
        "/admin%5Cx",
        "/admin;v=1/x",
        "/;a%2Fb/admin",
        "/admin%00",
        "/admin/%6Fpen",
        "http://front.test//admin",
    ] {
        assert!(gateway.get(path, &[]).await.problem(400).starts_with("The path"), "{path}");
    }
    gateway.call("OPTIONS", "*", &[]).await.problem(400);
    gateway.call("CONNECT", "front.test:443", &[]).await.problem(400);
}

#[tokio::test]
async fn no_mix_of_server_habits_reads_a_path_that_passed_as_guarded() {
    let gateway = guarded().await;
    let words = prop::sample::select(
        &["admin", "admin", "Admin", "%61dmin", "open", "x", "", ".", "..", "%2e%2e"][..],
    );
    let ends = prop::sample::select(&["/", "/", "/", "/", "", "%2F", "%252F", "\\", ";x/", "%3Bx/"][..]);
    let habits = prop::collection::vec(0..6u8, 0..6);
    let cases = (prop::collection::vec((words, ends), 1..5), prop::collection::vec(habits, 50));
    let (mut runner, mut passed) = (TestRunner::deterministic(), 0);

    for _ in 0..1000 {
        let (pieces, servers) = cases.new_tree(&mut runner).unwrap().current();
        let path = pieces.iter().fold("/".to_owned(), |path, (word, end)| path + word + end);
        if gateway.get(&path, &[]).await.status == 200 {
            passed += 1;
            for habits in servers {
                let read = habits.iter().fold(path.clone(), |path, habit| tidy(&path, *habit)) + "/";
                assert!(!read.starts_with("/admin/") || read.starts_with("/admin/open/"), "{path} as {read}");
            }
        }
    }
    assert!(passed > 100, "only {passed} paths passed");
}

/// One of the things that some server does to a path.
fn tidy(path: &str, habit: u8) -> String {
    let segments = path.split('/').skip(1);
    let rejoin = |segments: Vec<&str>| format!("/{}", segments.join("/"));
    match habit {
        0 => percent_decode_str(path).decode_utf8_lossy().into_owned(),
        1 => path.to_lowercase(),
        2 => path.replace('\\', "/"),
        3 => rejoin(segments.filter(|segment| !segment.is_empty()).collect()),
        4 => rejoin(segments.filter_map(|segment| segment.split(';').next()).collect()),
        _ => rejoin(segments.fold(Vec::new(), |mut kept, segment| {
            match segment {
                "." => {}
                ".." => _ = kept.pop(),
                _ => kept.push(segment),
            }
            kept
        })),
    }
}

#[tokio::test]
async fn a_dead_upstream_gives_502_then_503_and_shuts_only_its_own_route() {
    let (dead, _port) = dead_address();
    let routes = route("/a", &dead, "public") + &route("/b", &dead, "public");
    let gateway = Gateway::start(&format!("{NO_LIMITS}{routes}")).await;
    assert!(gateway.get("/a", &[]).await.problem(502).contains("cannot be reached"));

    let refused = eventually(|| gateway.get("/a", &[]), |reply| reply.status != 502).await;

    assert!(refused.problem(503).contains("breaker"));
    assert!(["1", "2"].contains(&refused.header("retry-after")));
    let breakers = &gateway.internal("/status").await.json()["breakers"];
    assert!(["open", "half-open"].contains(&breakers[format!("/a/* {dead}")].as_str().unwrap()));
    assert_eq!(breakers[format!("/b/* {dead}")], "closed");
    gateway.get("/b", &[]).await.problem(502);
}

#[tokio::test]
async fn a_silent_upstream_gives_504_at_the_routes_timeout() {
    let upstream = Mock::start().await;
    let gateway = Gateway::start(&route("/", &upstream.url, "public").replace("60000", "100")).await;
    assert!(gateway.get("/slow", &[]).await.problem(504).contains("in time"));
}

#[tokio::test]
async fn the_upstream_is_told_the_routes_timeout_whatever_the_client_claims() {
    let upstream = Mock::start().await.url;
    let default = route("/default", &upstream, "public").replace("timeout_ms = 60000", "");
    let gateway = Gateway::start(&(route("/", &upstream, "public") + &default)).await;
    let claims = [("x-timeout-ms", "1"), ("x_timeout_ms", "1"), ("connection", "x-timeout-ms")];

    let seen = gateway.get("/", &claims).await.json();

    assert!(seen["x-timeout-ms"] == "60000" && seen["x_timeout_ms"].is_null(), "{seen}");
    assert_eq!(gateway.get("/default", &claims[..1]).await.json()["x-timeout-ms"], "10000");
}

#[tokio::test]
async fn routes_share_a_named_upstream_but_not_its_breakers() {
    let upstream = Mock::start().await.url;
    let routes = route("/a", "shop", "public") + &route("/b", "shop", "public");
    let routes = routes.replace("['shop']", "'shop'");
    let gateway = Gateway::start(&format!("[upstreams]\nshop = ['{upstream}']\n{routes}")).await;

    let breakers = &gateway.internal("/status").await.json()["breakers"];
    for prefix in ["/a", "/b"] {
        assert_eq!(gateway.get(prefix, &[]).await.json()["mock"], upstream);
        assert_eq!(breakers[format!("{prefix}/* {upstream}")], "closed");
    }
}
