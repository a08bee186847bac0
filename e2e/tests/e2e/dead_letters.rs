//! An operator lists, reads, replays and discards dead letters.
//!
//! Each test has the stack to itself and clears up, since others expect no dead letters.

use std::time::Duration;

use e2e::{Client, System, eventually, id};
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

const LETTERS: &str = "/admin/dead-letters";

/// No event of an earlier test is still on its way.
async fn alone() -> System {
    let system = System::exclusive().await;
    system.settled().await;
    system
}

/// Both the monolith and notifications read this topic, so each broken record makes two letters.
async fn send_broken(system: &System, bytes: &[u8]) {
    let producer: FutureProducer = system.kafka().create().unwrap();
    producer
        .send(FutureRecord::to("pymusic.releases").key("broken").payload(bytes), Duration::ZERO)
        .await
        .unwrap();
}

async fn letters(admin: &Client, count: usize) -> Vec<Value> {
    eventually(|| admin.list(LETTERS), |letters| letters.len() == count).await
}

#[tokio::test]
async fn each_consumer_has_a_letter_of_its_own_and_only_that_one_sees_a_replay() {
    let system = alone().await;
    let admin = system.admin().await;
    send_broken(&system, b"\xff\x00{").await;

    let mut both = letters(&admin, 2).await;
    let first_page = admin.get(&format!("{LETTERS}?limit=1")).await.expect(200);
    let second_page = admin.get(&format!("{LETTERS}?after={}", first_page["next"].as_str().unwrap())).await;
    assert_eq!(
        [&first_page["items"], &second_page.expect(200)["items"]],
        [&json!([both[0]]), &json!([both[1]])]
    );
    both.sort_by_key(|letter| letter["service"].to_string());
    assert_eq!([&both[0]["service"], &both[1]["service"]], ["monolith", "notifications"]);
    let [untouched, replayed] = [0, 1].map(|index| format!("{LETTERS}/{}", id(&both[index])));

    let letter = admin.get(&replayed).await.expect(200);
    assert_eq!((&letter["topic"], &letter["payload_base64"]), (&json!("pymusic.releases"), &json!("/wB7")));
    assert!(letter["reason"].as_str().unwrap().starts_with("cannot be decoded"), "{letter}");

    admin.post(&format!("{replayed}/replay"), json!({})).await.expect(202);
    eventually(|| admin.get(&replayed).into_future(), |reply| reply.json()["tries"] == 2).await;
    system.settled().await;
    assert_eq!(admin.get(&untouched).await.expect(200)["tries"], 1);
    assert_eq!(admin.get("/admin/status").await.expect(200)["dead_letters"], 2);

    for letter in [&untouched, &replayed] {
        admin.delete(letter).await.expect(204);
        admin.delete(letter).await.problem(404);
    }
    letters(&admin, 0).await;
}

#[tokio::test]
async fn an_event_that_keeps_failing_takes_effect_once_when_it_is_replayed_after_the_repair() {
    let system = alone().await;
    let (admin, musician, ada) = tokio::join!(system.admin(), system.sign_up("Nina"), system.sign_up("Ada"));
    let artist = musician.create_artist("The Relays").await;
    ada.follow("artists", &artist).await;
    let db = system.database("notifications");
    let bug = format!("alter table fan_outs add constraint a_bug check (followed_id <> '{artist}')");
    sqlx::raw_sql(AssertSqlSafe(bug)).execute(&db).await.unwrap();

    // This returns once the catalogue, which reads the same event, has the track.
    musician.publish_track(&artist).await;
    let letter = letters(&admin, 1).await.remove(0);
    assert_eq!((&letter["service"], &letter["tries"]), (&json!("notifications"), &json!(5)));
    assert!(system.pymusic(&["dead-letters", "show", &id(&letter)]).await.contains("a_bug"));

    sqlx::raw_sql("alter table fan_outs drop constraint a_bug").execute(&db).await.unwrap();
    assert_eq!(system.pymusic(&["dead-letters", "replay", &id(&letter)]).await, "1 replayed.\n");
    eventually(|| ada.notifications(), |seen| !seen.is_empty()).await;
    system.settled().await;
    assert_eq!((ada.notifications().await.len(), admin.list(LETTERS).await.len()), (1, 0));
}

#[tokio::test]
async fn the_command_lists_shows_and_discards_many_at_once() {
    let system = alone().await;
    let admin = system.admin().await;
    let bytes = b"\x1b[2J\xff";
    send_broken(&system, bytes).await;
    send_broken(&system, bytes).await;
    let newest = id(&letters(&admin, 4).await[0]);

    let list = system.pymusic(&["dead-letters"]).await;
    assert!(
        list.lines().count() == 5 && list.contains(&newest) && list.contains("cannot be decoded"),
        "{list}"
    );
    assert!(system.pymusic(&["dead-letters", "show", &newest]).await.contains(r"\u{1b}[2J"));
    assert_eq!(system.try_pymusic(&["dead-letters", "show", "--raw", &newest]).await.stdout, bytes);

    assert!(!system.try_pymusic(&["dead-letters", "discard"]).await.status.success());
    assert_eq!(system.pymusic(&["dead-letters", "discard", "--service", "monolith"]).await, "2 discarded.\n");
    assert_eq!(system.pymusic(&["dead-letters", "discard", "--all"]).await, "2 discarded.\n");
    assert_eq!(system.pymusic(&["dead-letters", "list"]).await, "No dead letters.\n");
    let gone = system.try_pymusic(&["dead-letters", "replay", &newest]).await;
    assert!(String::from_utf8_lossy(&gone.stderr).contains("no such dead letter"), "{gone:?}");
}

#[tokio::test]
async fn only_an_admin_may_ask_and_a_bad_request_is_refused() {
    let system = System::shared().await;
    let (admin, ada) = tokio::join!(system.admin(), system.sign_up("Ada"));
    let unknown = format!("{LETTERS}/{}", Uuid::new_v4());

    ada.get(LETTERS).await.problem(403);
    ada.delete(&unknown).await.problem(403);
    admin.get(&unknown).await.problem(404);
    admin.post(&format!("{unknown}/replay"), json!({})).await.problem(404);
    admin.get(&format!("{LETTERS}/seven")).await.problem(400);
    let too_many = json!({ "ids": vec![Uuid::new_v4(); 201] });
    assert!(admin.post(&format!("{LETTERS}/replay"), too_many).await.problem(422).contains("at most 200"));
}

mod crashes {
    use super::*;

    #[tokio::test]
    async fn a_service_that_is_down_is_named_and_hides_no_other_letters() {
        let system = alone().await;
        let admin = system.admin().await;
        send_broken(&system, b"{").await;
        let both = letters(&admin, 2).await;
        let hidden = both.iter().find(|letter| letter["service"] == "notifications").unwrap();

        system.kill("notifications").await;
        let page = admin.get(LETTERS).await.expect(200);
        assert_eq!(
            (&page["items"][0]["service"], &page["unavailable"]),
            (&json!("monolith"), &json!(["notifications"]))
        );
        let refusal = admin.delete(&format!("{LETTERS}/{}", id(hidden))).once().await.problem(503);
        assert!(refusal.contains("notifications"), "{refusal}");

        system.start("notifications").await;
        system.settled().await;
        assert_eq!(system.pymusic(&["dead-letters", "discard", "--all"]).await, "2 discarded.\n");
    }
}
