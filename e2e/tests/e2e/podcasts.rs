//! Shows and episodes.

use e2e::{System, id};
use serde_json::json;

#[tokio::test]
async fn anyone_reads_a_show_and_only_its_author_changes_it() {
    let system = System::shared().await;
    let (ada, eve) = (system.sign_up("Ada").await, system.sign_up("Eve").await);
    let show_id = ada.create_show("Night Radio", 0).await;
    let episode = format!("/podcasts-svc/episodes/{}", ada.publish_episode(&show_id, "Pilot").await);
    let show = format!("/podcasts-svc/shows/{show_id}");

    eve.post(&format!("{show}/episodes"), json!({ "title": "Mine" })).await.problem(403);
    for path in [&episode, &show] {
        eve.patch(path, json!({ "title": "Mine" })).await.problem(403);
        eve.delete(path).await.problem(403);
        ada.patch(path, json!({ "title": "Renamed" })).await.expect(200);
        assert_eq!(system.anonymous().get(path).await.expect(200)["title"], "Renamed");
    }

    ada.delete(&show).await.expect(204);
    for path in [&episode, &show] {
        ada.get(path).await.problem(404);
    }
}

#[tokio::test]
async fn pages_run_from_the_newest_and_neither_skip_nor_repeat_when_more_is_published() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let show = ada.create_show("Night Radio", 0).await;
    let mut published = Vec::new();
    for number in 1..=4 {
        published.insert(0, ada.publish_episode(&show, &format!("Episode {number}")).await);
    }

    let list = format!("/podcasts-svc/shows/{show}/episodes?limit=2");
    let first = ada.get(&list).await.expect(200);
    ada.publish_episode(&show, "Meanwhile").await;
    let second = ada.get(&format!("{list}&after={}", first["next"].as_str().unwrap())).await.expect(200);

    let seen: Vec<_> =
        [&first, &second].iter().flat_map(|page| page["items"].as_array().unwrap()).map(id).collect();
    assert_eq!(seen, published);
    assert_eq!(second["next"], json!(null));
}
