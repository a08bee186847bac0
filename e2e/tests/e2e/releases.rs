//! Artists and their releases.

use e2e::{System, id};
use serde_json::{Value, json};
use uuid::Uuid;

#[tokio::test]
async fn anyone_reads_an_artist_and_only_the_owner_changes_it() {
    let system = System::shared().await;
    let (ada, bob, anyone) = (system.sign_up("Ada").await, system.sign_up("Bob").await, system.anonymous());
    let artist =
        ada.post("/musician-svc/artists", json!({ "name": "Кино", "bio": "<b>&" })).await.expect(201);
    let path = format!("/musician-svc/artists/{}", id(&artist));
    assert_eq!(anyone.get(&path).await.expect(200), artist);
    assert!(anyone.list("/musician-svc/artists").await.contains(&artist));

    anyone.patch(&path, json!({ "name": "Nobody" })).await.problem(401);
    bob.patch(&path, json!({ "name": "Bob" })).await.problem(403);
    let renamed = ada.patch(&path, json!({ "name": "Kino" })).await.expect(200);
    assert_eq!((&renamed["name"], &renamed["bio"]), (&json!("Kino"), &json!("<b>&")));
    anyone.get(&format!("/musician-svc/artists/{}", Uuid::new_v4())).await.problem(404);
}

#[tokio::test]
async fn a_release_keeps_its_tracks_in_order_and_is_listed_newest_first() {
    let system = System::shared().await;
    let (ada, anyone) = (system.sign_up("Ada").await, system.anonymous());
    let artist = ada.create_artist("The Engines").await;
    let releases = format!("/musician-svc/artists/{artist}/releases");
    let tracks = ["Zero", "One", "Many"].map(|title| json!({ "title": title, "duration_seconds": 61 }));
    let new = json!({ "title": "Notes", "price": 999, "copies": 10, "tracks": tracks });

    let first = ada.post(&releases, new).await.expect(201);
    let titles: Vec<_> = first["tracks"].as_array().unwrap().iter().map(|track| &track["title"]).collect();
    assert_eq!(titles, ["Zero", "One", "Many"]);
    assert_eq!((&first["copies_left"], &first["artist_name"]), (&json!(10), &json!("The Engines")));
    assert_eq!(anyone.get(&format!("/musician-svc/releases/{}", id(&first))).await.expect(200), first);

    let second = ada.publish_release(&artist, "Sketches", 0, None).await;
    assert_eq!(second["copies_left"], Value::Null);
    let page = anyone.get(&format!("{releases}?limit=1")).await.expect(200);
    assert_eq!(page["items"], json!([second]));
    let page = anyone.get(&format!("{releases}?after={}", page["next"].as_str().unwrap())).await.expect(200);
    assert_eq!(page, json!({ "items": [first], "next": null }));
    assert!(anyone.list("/musician-svc/releases").await.contains(&first));
}

#[tokio::test]
async fn a_bad_release_is_refused_with_its_cause_and_stores_nothing() {
    let system = System::shared().await;
    let (ada, bob) = (system.sign_up("Ada").await, system.sign_up("Bob").await);
    let releases = format!("/musician-svc/artists/{}/releases", ada.create_artist("The Engines").await);
    let track = json!({ "title": "Zero", "duration_seconds": 61 });
    let good = json!({ "title": "Notes", "price": 999, "tracks": [track] });

    for (field, value, cause) in [
        ("title", json!(" "), "title"),
        ("title", json!("a\u{0}b"), "U+0000"),
        ("price", json!(-1), "price"),
        ("price", json!(9.99), "price"),
        ("copies", json!(0), "copies"),
        ("copies", json!(i64::MAX), "copies"),
        ("tracks", json!([]), "tracks"),
        ("tracks", json!(vec![&track; 201]), "tracks"),
        ("tracks", json!([{ "title": "Zero", "duration_seconds": -1 }]), "duration_seconds"),
    ] {
        let mut bad = good.clone();
        bad[field] = value;
        let detail = ada.post(&releases, bad).await.problem(422);
        assert!(detail.contains(cause), "{detail}");
    }
    bob.post(&releases, good.clone()).await.problem(403);
    ada.post(&format!("/musician-svc/artists/{}/releases", Uuid::new_v4()), good).await.problem(404);
    assert!(ada.list(&releases).await.is_empty());
}
