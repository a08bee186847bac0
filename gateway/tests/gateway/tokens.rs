//! Who gets in, and what the upstream is told of them.

use jsonwebtoken::{Algorithm, get_current_timestamp};
use serde_json::json;
use testkit::eventually;

use crate::harness::{Gateway, NO_LIMITS, route};
use crate::mocks::{Mock, Signer, auth};

/// A gateway with a route for each kind of access, named after it.
async fn start(keys: &[&Signer]) -> (Gateway, Mock) {
    let (provider, upstream) = (Mock::provider(keys).await, Mock::start().await);
    let routes = ["public", "optional", "user", "admin"]
        .map(|access| route(&format!("/{access}"), &upstream.url, access));
    let settings =
        format!("upstream_token_file = 'token'\n{}{NO_LIMITS}{}", auth(&provider.url), routes.concat());
    (Gateway::start(&settings).await, upstream)
}

#[tokio::test]
async fn each_kind_of_access_lets_in_whom_it_says() {
    let key = Signer::new("one");
    let (gateway, _) = start(&[&key]).await;
    let (user, admin) = (key.token(), key.token_with(json!({ "role": "admin" })));

    for (path, expected) in [
        ("/public", [200, 200, 200, 200]),
        ("/optional", [200, 401, 200, 200]),
        ("/user", [401, 401, 200, 200]),
        ("/admin", [401, 401, 403, 200]),
    ] {
        let mut statuses = vec![gateway.get(path, &[]).await.status];
        for token in ["nonsense", &user, &admin] {
            statuses.push(gateway.get_as(path, token).await.status);
        }
        assert_eq!(statuses, expected, "{path}");
    }
    assert_eq!(gateway.get_as("/optional", &user).await.json()["x-user-id"], "ada");
    assert_eq!(gateway.get("/user", &[]).await.header("www-authenticate"), "Bearer");
    assert!(gateway.get_as("/admin", &user).await.problem(403).contains("admin"));
}

#[tokio::test]
async fn rs256_es256_and_eddsa_all_work_with_or_without_a_key_id() {
    let mut keys = [Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA, Algorithm::EdDSA]
        .map(|algorithm| Signer::using(algorithm, &uuid::Uuid::new_v4().to_string()));
    let (gateway, _) = start(&keys.each_ref()).await;
    for key in &mut keys {
        assert_eq!(gateway.get_as("/user", &key.token()).await.json()["x-user-id"], "ada");
        key.header.kid = None;
        assert_eq!(gateway.get_as("/user", &key.token()).await.json()["x-user-id"], "ada");
    }
}

#[tokio::test]
async fn another_providers_habits_are_accepted() {
    let key = Signer::new("one");
    let (gateway, _) = start(&[&key]).await;
    let now = get_current_timestamp();
    for claims in [
        json!({ "iat": now + 4, "nbf": now + 4 }),
        json!({ "aud": ["other", "shop"] }),
        json!({ "exp": now as f64 + 3600.5 }),
        json!({ "role": ["a", "b"] }),
        json!({ "role": null, "sub": "auth|42" }),
    ] {
        let header = format!("bearer {}", key.token_with(claims.clone()));
        assert_eq!(gateway.get("/user", &[("Authorization", &header)]).await.status, 200, "{claims}");
    }
}

#[tokio::test]
async fn a_bad_token_gets_401_with_its_reason_and_never_reaches_the_upstream() {
    let (key, symmetric) = (Signer::new("one"), Signer::using(Algorithm::HS256, "shared"));
    let (gateway, upstream) = start(&[&key, &symmetric]).await;
    let now = get_current_timestamp();
    let claims = key.token().split('.').nth(1).unwrap().to_owned();
    let mut bad = vec![
        (key.token_with(json!({ "exp": now - 10 })), "expired"),
        (key.token_with(json!({ "nbf": now + 600 })), "not valid yet"),
        (key.token_with(json!({ "iss": "other" })), "issuer"),
        (key.token_with(json!({ "aud": "other" })), "audience"),
        (key.token_with(json!({ "sub": "ada\r\nx-user-role: admin" })), "sub"),
        (key.token_with(json!({ "sub": " ada" })), "sub"),
        (key.token_with(json!({ "sub": "" })), "sub"),
        (Signer::new("one").token(), "signature"),
        (Signer::new("two").token(), "known key"),
        (symmetric.token(), "known key"),
        // The header is {"alg":"none"}.
        (format!("eyJhbGciOiJub25lIn0.{claims}."), "JWT"),
        ("é..".to_owned(), "JWT"),
    ];
    bad.extend(["sub", "iss", "aud", "exp"].map(|claim| (key.token_with(json!({ claim: null })), claim)));

    for (token, reason) in bad {
        let detail = gateway.get_as("/user", &token).await.problem(401);
        assert!(detail.contains(reason), "{detail} does not say: {reason}");
    }
    let good = format!("Bearer {}", key.token());
    gateway.get("/user", &[("authorization", &good), ("authorization", "Bearer other")]).await.problem(401);
    gateway.get("/user", &[("authorization", "Basic YWRhOg==")]).await.problem(401);
    assert_eq!(upstream.requests(), 0);
}

#[tokio::test]
async fn a_remembered_token_is_refused_once_it_expires() {
    let key = Signer::new("one");
    let (gateway, _) = start(&[&key]).await;
    // On a stalled machine a token this short may expire before its first use, so take new ones until one passes.
    let first_use = || async {
        let token = key.token_with(json!({ "exp": get_current_timestamp() - 3 }));
        (gateway.get_as("/user", &token).await.status, token)
    };
    let (_, token) = eventually(first_use, |(status, _)| *status == 200).await;

    let reply = eventually(|| gateway.get_as("/user", &token), |reply| reply.status != 200).await;

    assert!(reply.problem(401).contains("expired"));
}

#[tokio::test]
async fn the_upstream_sees_only_the_identity_that_the_token_proves() {
    let key = Signer::new("one");
    let (gateway, _) = start(&[&key]).await;
    let token = format!("Bearer {}", key.token());
    let mut headers =
        ["X-User-Id", "x-user-id", "X-USER-ROLE", "x_user_id", "x-user_role", "x-gateway-token"]
            .map(|name| (name, "forged"))
            .to_vec();
    headers.push(("connection", "x-user-id, x-gateway-token, x-request-id"));

    let anonymous = gateway.get("/public", &headers).await.json();
    headers.push(("authorization", &token));
    let signed_in = gateway.get("/user", &headers).await.json();

    assert!(!anonymous.to_string().contains("user"), "{anonymous}");
    assert_eq!([&signed_in["x-user-id"], &signed_in["x-user-role"]], ["ada", "user"]);
    for seen in [anonymous, signed_in] {
        assert!(!seen.to_string().contains("forged"), "{seen}");
        assert_eq!(seen["x-gateway-token"], "open sesame");
        assert!(seen["x-request-id"].is_string());
    }
}
