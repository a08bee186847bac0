//! Keys that come late, change, and cannot be fetched.

use std::time::Instant;

use serde_json::json;
use testkit::eventually;

use crate::harness::{Gateway, NO_LIMITS, route};
use crate::mocks::{Mock, Signer, auth};

async fn settings(provider: &Mock, refresh_seconds: u32) -> String {
    let upstream = Mock::start().await.url;
    let routes = route("/", &upstream, "user") + &route("/public", &upstream, "public");
    format!("{}refresh_seconds = {refresh_seconds}\n{NO_LIMITS}{routes}", auth(&provider.url))
}

#[tokio::test]
async fn it_starts_without_keys_and_takes_tokens_as_soon_as_there_are_some() {
    let (provider, key) = (Mock::start().await, Signer::new("one"));
    let gateway = Gateway::start(&settings(&provider, 3600).await).await;
    assert_eq!(gateway.get("/public", &[]).await.status, 200);
    let early = gateway.get_as("/", &key.token()).await;
    assert!(early.problem(503).contains("keys"));
    assert_eq!(early.header("retry-after"), "1");

    provider.publish(&[&key]);

    assert_eq!(gateway.get_as("/", &key.token()).await.status, 200);
}

#[tokio::test]
async fn the_first_token_from_a_new_key_passes() {
    let (old, new) = (Signer::new("old"), Signer::new("new"));
    let provider = Mock::provider(&[&old]).await;
    let gateway = Gateway::start(&settings(&provider, 3600).await).await;
    gateway.logged("the token keys changed").await;

    provider.publish(&[&old, &new]);

    assert_eq!(gateway.get_as("/", &new.token()).await.status, 200);
    assert_eq!(gateway.get_as("/", &old.token()).await.status, 200);
}

#[tokio::test]
async fn a_withdrawn_key_takes_its_remembered_tokens_with_it() {
    let (old, new) = (Signer::new("old"), Signer::new("new"));
    let provider = Mock::provider(&[&old, &new]).await;
    let gateway = Gateway::start(&settings(&provider, 1).await).await;
    let token = old.token();
    assert_eq!(gateway.get_as("/", &token).await.status, 200);

    provider.publish(&[&new]);

    eventually(|| gateway.get_as("/", &token), |reply| reply.status == 401).await;
    assert_eq!(gateway.get_as("/", &new.token()).await.status, 200);
}

#[tokio::test]
async fn the_last_keys_outlast_an_outage_and_a_reload_during_it() {
    let key = Signer::new("one");
    let provider = Mock::provider(&[&key]).await;
    let settings = settings(&provider, 1).await;
    let gateway = Gateway::start(&settings).await;
    gateway.logged("the token keys changed").await;

    provider.show("<h1>Down for maintenance</h1>");
    gateway.logged("not a JSON Web Key Set").await;
    gateway.reload(&settings);
    gateway.logged("reloaded").await;

    assert_eq!(gateway.get_as("/", &key.token()).await.status, 200);
}

#[tokio::test]
async fn keys_of_other_kinds_do_not_hide_a_good_one() {
    let (provider, key) = (Mock::start().await, Signer::new("one"));
    provider.show(
        &json!({ "keys": [{ "kty": "future" }, 7, { "kty": "RSA", "n": "?", "e": "?" }, key.public] })
            .to_string(),
    );
    let gateway = Gateway::start(&settings(&provider, 3600).await).await;
    assert_eq!(gateway.get_as("/", &key.token()).await.status, 200);
}

#[tokio::test]
async fn invented_key_ids_cause_one_fetch_a_second_at_most() {
    let provider = Mock::provider(&[&Signer::new("one")]).await;
    let gateway = Gateway::start(&settings(&provider, 3600).await).await;
    gateway.logged("the token keys changed").await;
    let (before, started) = (provider.requests(), Instant::now());

    for id in 0..100 {
        gateway.get_as("/", &Signer::new(&id.to_string()).token()).await.problem(401);
    }

    assert!(provider.requests() - before <= 1 + started.elapsed().as_secs() as usize);
}
