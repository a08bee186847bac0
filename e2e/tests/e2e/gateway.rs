//! The gateway in the real system: who gets in, and what cannot be reached.

use e2e::{Client, System};
use serde_json::json;

#[tokio::test]
async fn reading_is_open_and_all_else_needs_a_token() {
    let system = System::shared().await;
    let anyone = system.anonymous();

    for path in ["/home", "/tracks", "/podcasts-svc/shows", "/musician-svc/artists", "/.well-known/jwks.json"]
    {
        anyone.get(path).await.expect(200);
    }
    for path in
        ["/me", "/playlists", "/payments-svc/wallet", "/notifications-svc/notifications", "/admin/status"]
    {
        let reply = anyone.get(path).await;
        assert!(reply.problem(401).contains("access token"), "{path}");
        assert_ne!(reply.header("x-request-id"), "");
    }
    anyone.post("/podcasts-svc/shows", json!({ "title": "Night Radio" })).await.problem(401);
}

#[tokio::test]
async fn a_token_with_another_users_claims_is_refused() {
    let system = System::shared().await;
    let (ada, bo) = (system.sign_up("Ada").await, system.sign_up("Bo").await);
    let (bos_claims, _) = bo.token.rsplit_once('.').unwrap();
    let (_, adas_signature) = ada.token.rsplit_once('.').unwrap();

    let forger = system.anonymous().with_token(&format!("{bos_claims}.{adas_signature}"));

    assert!(forger.get("/me").await.problem(401).contains("signature"));
    system.anonymous().with_token("nonsense").get("/me").await.problem(401);
}

#[tokio::test]
async fn identity_headers_from_a_client_count_for_nothing() {
    let system = System::shared().await;
    let (ada, bo) = (system.sign_up("Ada").await, system.sign_up("Bo").await);
    let posing =
        |client: &Client, path| client.get(path).header("x-user-id", &bo.id).header("x-user-role", "admin");

    assert_eq!(posing(&ada, "/me").await.expect(200)["id"], ada.id);
    posing(&ada, "/admin/status").await.problem(403);
    posing(&system.anonymous(), "/me").await.problem(401);
}

#[tokio::test]
async fn nothing_internal_is_reachable_even_for_an_admin() {
    let system = System::shared().await;
    let admin = system.admin().await;
    for path in ["/health", "/metrics", "/status", "/flows"] {
        system.internal("payments").get(path).await.expect(200);
        for prefix in ["", "/podcasts-svc", "/musician-svc", "/payments-svc", "/notifications-svc"] {
            admin.get(&format!("{prefix}{path}")).await.problem(404);
        }
    }
}

#[tokio::test]
async fn services_refuse_calls_that_did_not_come_through_the_gateway() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let address = |listener: &str, service: &str| system.about[listener][service][0].as_str().unwrap();

    for service in ["strangler", "monolith", "podcasts", "musician", "payments", "notifications", "console"] {
        let public = Client::new(address("public", service)).with_token(&ada.token);
        let direct =
            public.get("/me").header("x-user-id", &ada.id).header("x-gateway-token", "a guess").await;
        assert!(direct.problem(401).contains("through the gateway"), "{service}");

        let internal = Client::new(address("internal", service)).with_token(&ada.token);
        assert!(internal.get("/status").await.problem(401).contains("internal token"), "{service}");
    }
}

mod crashes {
    use e2e::{System, User, eventually};
    use futures::future::join_all;
    use serde_json::json;
    use uuid::Uuid;

    /// `once`, because an open breaker on any of these routes would answer 503.
    async fn the_rest_works(system: &System, user: &User) {
        let anyone = system.anonymous();
        let password = json!({ "email": user.email, "password": User::PASSWORD });
        anyone.post("/auth/login", password).once().await.expect(200);
        anyone.get("/tracks").once().await.expect(200);
        anyone.get("/home").once().await.expect(200);
        user.get("/me").once().await.expect(200);
    }

    #[tokio::test]
    async fn plays_that_fail_without_kafka_shut_no_other_route() {
        let system = System::exclusive().await;
        let ada = system.sign_up("Ada").await;
        let track = ada.publish_track(&ada.create_artist("Ada").await).await;
        system.kill("kafka").await;

        let play =
            |_| ada.post("/plays", json!({ "id": Uuid::new_v4(), "track_id": track })).once().into_future();
        for reply in join_all((0..20).map(play)).await {
            reply.problem(503);
        }

        the_rest_works(&system, &ada).await;
        system.start("kafka").await;
        ada.play(Uuid::new_v4(), &track).await;
    }

    #[tokio::test]
    async fn a_gateway_that_starts_without_the_first_monolith_gets_its_keys_from_the_second() {
        let system = System::exclusive().await;
        let ada = system.sign_up("Ada").await;
        system.kill("monolith.1").await;
        system.kill("gateway").await;

        system.start("gateway").await;

        let wallet = || system.anonymous().with_token(&ada.token).get("/payments-svc/wallet").into_future();
        eventually(wallet, |reply| reply.status == 200).await;
    }

    #[tokio::test]
    async fn requests_that_pile_up_on_frozen_podcasts_shut_no_other_route() {
        let system = System::exclusive().await;
        let ada = system.sign_up("Ada").await;
        system.pause("podcasts").await;

        let shows = || ada.get("/podcasts-svc/shows").once().into_future();
        let (replies, ()) = tokio::join!(join_all((0..500).map(|_| shows())), the_rest_works(&system, &ada));

        assert!(replies.iter().all(|reply| matches!(reply.status, 503 | 504)), "{replies:?}");
        the_rest_works(&system, &ada).await;
        system.resume("podcasts").await;
        eventually(shows, |reply| reply.status == 200).await;
    }

    /// The old path falls to the gateway's route `/`, which `/me` shares, and which allows less time than the new one.
    #[tokio::test]
    async fn uploads_to_frozen_podcasts_time_out_at_the_strangler_and_shut_no_other_route() {
        let system = System::exclusive().await;
        let ada = system.sign_up("Ada").await;
        system.pause("podcasts").await;

        let path = format!("/episodes/{}/audio", Uuid::new_v4());
        // Five timeouts open a breaker, and the gateway has one for each replica of the strangler.
        let replies = join_all((0..20).map(|_| ada.put(&path).once().into_future())).await;
        let me = ada.get("/me").once().await;
        system.resume("podcasts").await;

        assert!(replies.iter().all(|reply| reply.status == 504), "{replies:?}");
        me.expect(200);
        eventually(|| ada.put(&path).once().into_future(), |reply| reply.status == 404).await;
    }
}
