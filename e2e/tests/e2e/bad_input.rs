//! Whatever a client sends, it gets a problem reply that names the cause, and never a 5xx.

use e2e::System;
use serde_json::json;

use crate::documents::operations;

#[tokio::test]
async fn no_route_answers_a_strange_body_or_query_with_a_server_error() {
    let system = System::shared().await;
    let eve = system.sign_up("Eve").await;
    let openapi = eve.get("/openapi.json").await.expect(200);
    let every_field = |value: &str| {
        let fields = "email password name title description bio price amount payment_method id track_id release_id \
                      refresh_token copies tracks premium";
        format!(
            "{{{}}}",
            fields.split(' ').map(|field| format!("\"{field}\":{value}")).collect::<Vec<_>>().join(",")
        )
    };
    let mut bodies =
        vec![b"{".to_vec(), b"\xff\xfe".to_vec(), b"null".to_vec(), "[".repeat(5000).into_bytes()];
    let values = [r#""a\u0000b""#, r#""\ud800""#, r#""\u202e\ufffe""#, "1e400", "99999999999999999999", "-1"];
    bodies.extend(values.map(|value| every_field(value).into_bytes()));
    let queries =
        ["limit=0", "limit=9e99", "after=%00", "after=-9223372036854775808_0", "q=%00'%5C", "at=%ff", "at=0"];

    for (method, path, operation) in
        operations(&openapi).into_iter().filter(|(_, path, _)| !path.ends_with("/stream"))
    {
        let bodies = bodies.iter().filter(|_| operation["requestBody"].is_object());
        let with_bodies = bodies.map(|body| eve.call(method.clone(), &path).body(body.clone()));
        let with_queries = queries.iter().map(|query| eve.call(method.clone(), &format!("{path}?{query}")));
        for call in with_bodies.chain(with_queries.filter(|_| operation["parameters"].is_array())) {
            let reply = call.header("content-type", "application/json").key("strange").await;
            assert!(reply.status < 500, "{method} {path}: {reply:?}");
            if reply.status >= 400 && method != "HEAD" {
                reply.problem(reply.status);
            }
        }
    }
}

#[tokio::test]
async fn each_kind_of_bad_request_gets_its_own_status() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let post = || ada.call(reqwest::Method::POST, "/playlists");

    post().header("content-type", "application/json").body("{").await.problem(400);
    assert!(ada.get("/playlists/not-an-id").await.problem(400).contains("UUID"));
    assert!(ada.get("/playlists?limit=201").await.problem(400).contains("200"));
    ada.get("/no-such-route").await.problem(404);
    ada.put("/playlists").await.problem(405);
    assert!(post().json(json!({ "name": "x".repeat(1024 * 1024) })).await.problem(413).contains("1048576"));
    post().body("name=Rain").await.problem(415);
    assert!(post().json(json!({ "name": "x".repeat(301) })).await.problem(422).contains("300"));
    post().json(json!({ "name": "я".repeat(300) })).await.expect(201);
}

#[tokio::test]
async fn deep_nesting_is_refused_or_skipped() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let deep = "[".repeat(400_000) + &"]".repeat(400_000);
    let post = |body: String| {
        ada.call(reqwest::Method::POST, "/playlists").header("content-type", "application/json").body(body)
    };

    assert!(post(format!(r#"{{"name":{deep}}}"#)).await.problem(422).contains("name"));
    post(format!(r#"{{"name":"Rain","unknown":{deep}}}"#)).await.expect(201);
    let feed =
        ada.call(reqwest::Method::POST, "/podcasts-svc/imports").body(format!("<rss>{}", "<a>".repeat(1000)));
    assert!(feed.await.problem(422).contains("1000 deep"));
}
