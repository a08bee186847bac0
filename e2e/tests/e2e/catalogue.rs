//! The catalogue, which learns of releases from a thin event.

use e2e::{System, eventually};
use uuid::Uuid;

#[tokio::test]
async fn a_release_can_be_found_by_any_part_of_its_name_in_any_script() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let mark = Uuid::new_v4().simple().to_string();
    let artist = ada.create_artist(&mark).await;
    let cases = [
        ("Ёлка в ПОРТУ", "елка порт"),
        ("Café Straße", "STRASSE cafe"),
        ("東京の夜明け", "夜明"),
        ("ΟΔΥΣΣΕΑΣ", "οδυσσέας"),
        ("100% R&B: it's \\ live!", "r&b it’s \\ 100%"),
    ];
    for (title, _) in cases {
        ada.publish_release(&artist, title, 100, None).await;
    }
    let anyone = system.anonymous();
    let search = async |words: &str| {
        let query =
            reqwest::Url::parse_with_params("http://x/tracks", [("q", format!("{mark} {words}"))]).unwrap();
        let found = anyone.list(&format!("/tracks?{}", query.query().unwrap())).await;
        found.iter().map(|track| track["title"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    eventually(|| search(""), |found| found.len() == cases.len()).await;

    for (title, words) in cases {
        assert_eq!(search(words).await, [title]);
    }
    assert!(search("nothing-like-it").await.is_empty());
    assert!(search("cafe порт").await.is_empty(), "the words must meet in one track");
    assert!(search("cafe z").await.is_empty(), "a lone letter counts too");
    assert!(anyone.list("/tracks?q=!").await.is_empty());
}

mod crashes {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_release_reaches_the_catalogue_although_musician_was_down_when_its_event_arrived() {
        let system = System::exclusive().await;
        let (ada, admin) = (system.sign_up("Ada").await, system.admin().await);
        let artist = ada.create_artist("Ada").await;
        let title = Uuid::new_v4().simple().to_string();
        let search = format!("/tracks?q={title}");

        system.kill("monolith").await;
        ada.publish_release(&artist, &title, 100, None).await;
        let outbox = system.database("musician");
        let unsent = || sqlx::query_scalar::<_, i64>("select count(*) from outbox").fetch_one(&outbox);
        eventually(unsent, |count| matches!(count, Ok(0))).await.unwrap();
        system.kill("musician").await;
        system.start("monolith").await;

        // An open breaker shows that the catalogue has met the event, and has failed to fetch it several times.
        let status = || async { admin.get("/admin/status").await.json() };
        let has_given_up = |status: &serde_json::Value| {
            let monolith =
                status["services"].as_array().into_iter().flatten().find(|one| one["name"] == "monolith");
            let replicas = monolith.into_iter().flat_map(|monolith| monolith["replicas"].as_array().unwrap());
            replicas.into_iter().any(|replica| replica["breakers"]["musician.1"] == json!("open"))
        };
        eventually(status, has_given_up).await;
        assert!(ada.list(&search).await.is_empty());

        system.start("musician").await;
        eventually(|| ada.list(&search), |found| found.len() == 1).await;
    }
}
