//! Playlists.

use e2e::{System, id};
use serde_json::json;

#[tokio::test]
async fn signing_up_makes_a_first_playlist() {
    let system = System::shared().await;
    let playlists = system.sign_up("Ada").await.list("/playlists").await;
    assert_eq!(playlists.iter().map(|playlist| &playlist["name"]).collect::<Vec<_>>(), ["Favourites"]);
}

#[tokio::test]
async fn a_playlist_is_filled_renamed_and_deleted() {
    let system = System::shared().await;
    let ada = system.sign_up("Ada").await;
    let artist = ada.create_artist("Ada").await;
    let (first, second) = (ada.publish_track(&artist).await, ada.publish_track(&artist).await);
    let playlist =
        format!("/playlists/{}", id(&ada.post("/playlists", json!({ "name": "Rain" })).await.expect(201)));
    let tracks =
        async || ada.get(&playlist).await.expect(200)["tracks"].as_array().unwrap().iter().map(id).collect();

    for track in [&second, &first, &second] {
        ada.put(&format!("{playlist}/tracks/{track}")).await.expect(204);
    }
    let listed: Vec<String> = tracks().await;
    assert_eq!(listed, [&*second, &*first]);
    ada.put(&format!("{playlist}/tracks/{artist}")).await.problem(404);
    ada.delete(&format!("{playlist}/tracks/{second}")).await.expect(204);
    assert_eq!(tracks().await, [first]);

    assert_eq!(ada.patch(&playlist, json!({ "name": "Snow" })).await.expect(200)["name"], "Snow");
    ada.delete(&playlist).await.expect(204);
    ada.get(&playlist).await.problem(404);
}

#[tokio::test]
async fn someone_elses_playlist_does_not_exist() {
    let system = System::shared().await;
    let (ada, eve) = (system.sign_up("Ada").await, system.sign_up("Eve").await);
    let track = eve.publish_track(&eve.create_artist("Eve").await).await;
    let playlist = format!("/playlists/{}", id(&ada.list("/playlists").await[0]));

    eve.get(&playlist).await.problem(404);
    eve.patch(&playlist, json!({ "name": "Mine" })).await.problem(404);
    eve.put(&format!("{playlist}/tracks/{track}")).await.problem(404);
    eve.delete(&format!("{playlist}/tracks/{track}")).await.problem(404);
    eve.delete(&playlist).await.problem(404);
    assert_eq!(ada.get(&playlist).await.expect(200)["name"], "Favourites");
}
