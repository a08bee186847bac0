//! The strangler as a default start leaves it. Tests that move a slice are in `crashes`, on stacks of their own.

mod crashes;

use e2e::{System, eventually, id};
use serde_json::json;

#[tokio::test]
async fn the_old_addresses_give_the_services_replies() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let show = id(&ada.post("/shows", json!({ "title": "Night Radio" })).await.expect(201));
    let episode = ada.publish_episode(&show, "Pilot").await;
    let artist = ada.create_artist("Ada").await;

    for (service, path) in [
        ("podcasts", format!("/shows/{show}")),
        ("podcasts", format!("/shows/{show}/episodes?limit=1")),
        ("podcasts", format!("/episodes/{episode}")),
        ("musician", format!("/artists/{artist}")),
    ] {
        let old = system.anonymous().get(&path).await;
        assert_eq!(old.expect(200), ada.get(&format!("/{service}-svc{path}")).await.expect(200));
        assert_eq!(old.header("x-served-by"), service);
    }
    assert_eq!(ada.get("/me").await.header("x-served-by"), "monolith");
    ada.get("/podcasts-svcs/shows").await.problem(404);
}

#[tokio::test]
async fn the_monolith_keeps_a_copy_of_what_the_services_own() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let show = ada.create_show("Night Radio", 0).await;
    ada.patch(&format!("/shows/{show}"), json!({ "title": "Day Radio" })).await.expect(200);

    let monolith = system.database("monolith");
    let copy = || async {
        let query = sqlx::query_scalar::<_, String>("select name from legacy.podcast where id = $1::uuid");
        query.bind(&show).fetch_optional(&monolith).await.unwrap()
    };
    eventually(copy, |name| name.as_deref() == Some("Day Radio")).await;
}

#[tokio::test]
async fn a_bad_change_of_phase_is_refused_with_its_cause() {
    let system = System::shared().await;
    let admin = system.admin().await;
    let set = |slice: &str, body| admin.put(&format!("/admin/strangler/{slice}")).json(body);

    set("videos", json!({ "phase": "shadow" })).await.problem(404);
    assert!(set("podcasts", json!({ "phase": "done" })).await.problem(422).contains("canary"));
    assert!(
        set("podcasts", json!({ "phase": "canary", "percent": 101 })).await.problem(422).contains("0 to 100")
    );
    assert!(
        set("podcasts", json!({ "phase": "shadow", "percent": 5 })).await.problem(422).contains("canary")
    );
    system
        .sign_up("Eve")
        .await
        .put("/admin/strangler/podcasts")
        .json(json!({ "phase": "legacy" }))
        .await
        .problem(403);
}

#[tokio::test]
async fn the_strangler_believes_no_caller_but_the_gateway() {
    let system = System::shared().await;
    let direct = e2e::Client::new(system.about["public"]["strangler"][0].as_str().unwrap());
    let ada = system.sign_up("Ada").await;
    direct.get("/me").header("x-user-id", &ada.id).await.problem(401);
}
