//! What becomes a dead letter, and what a person can do with one.

use inbox::Backlog;
use inbox::dead_letters::{discard, list, replay, show};
use serde_json::json;
use testkit::eventually;

use crate::world::{Replica, Trouble};

#[tokio::test]
async fn a_broken_record_is_a_dead_letter_at_once_with_its_bytes_and_holds_no_key() {
    let world = world!("broken", partitions: 1);
    let changed = |field: &str, value| {
        let mut event = world.envelope("a0");
        event[field] = value;
        event.to_string().into_bytes()
    };
    let broken = [
        (b"{\"id\": ".to_vec(), "EOF"),
        (b"\xff\x00\xfe".to_vec(), "expected value"),
        (Vec::new(), "EOF"),
        (br#"{"source": "/tests", "type": "test.step.v1"}"#.to_vec(), "missing field `id`"),
        (changed("id", json!("a\0")), "`id` must have"),
        (changed("source", json!("x".repeat(5000))), "`source` must have"),
    ];
    for (bytes, _) in &broken {
        world.send(0, "a", bytes).await;
    }
    world.publish(&["a1"]).await;

    let _replica = Replica::start(world.inbox());
    world.effects_become(&["a1"]).await;
    let letters = world.dead_letters(broken.len()).await;
    for (letter, (bytes, reason)) in letters.iter().zip(&broken) {
        assert!(
            letter.reason.starts_with("cannot be decoded") && letter.reason.contains(reason),
            "{letter:?}"
        );
        assert_eq!((letter.tries, &letter.key), (1, &None));
        assert_eq!(&show(&world.db.pool, letter.id).await.unwrap().unwrap().payload, bytes);
    }
    let page = list(&world.db.pool, Some(letters[3].id), 2).await.unwrap();
    assert_eq!([page[0].offset, page[1].offset], [2, 1]);

    replay(&world.db.pool, &[letters[0].id]).await.unwrap();
    assert_eq!(world.dead_letters(broken.len()).await[0].tries, 2);
}

#[tokio::test]
async fn a_key_of_any_length_and_content_holds_its_line() {
    let world = world!("odd-keys", partitions: 1);
    let key = format!("\0{}", (0..3000).map(|number| format!("é{number}")).collect::<String>());
    world.script.set("a1", Trouble::Fails);
    for name in ["a1", "a2"] {
        world.send(0, &key, world.envelope(name).to_string().as_bytes()).await;
    }
    let _replica = Replica::start(world.inbox());
    world.caught_up().await;
    assert_eq!(world.dead_letters(1).await[0].waiting, 1);
}

#[tokio::test]
async fn a_replay_fails_back_to_one_letter_or_takes_effect_once() {
    let world = world!("replays", partitions: 1);
    let db = &world.db.pool;
    world.script.set("a1", Trouble::Fails);
    world.publish(&["a1", "a2", "a3"]).await;
    let _replicas = [Replica::start(world.inbox()), Replica::start(world.inbox())];
    world.caught_up().await;
    let ids = [world.dead_letters(1).await[0].id];
    let details = show(db, ids[0]).await.unwrap().unwrap();
    assert_eq!(
        (details.letter.reason.as_str(), details.behind),
        ("a1 is refused", vec!["a2".into(), "a3".into()])
    );

    assert_eq!(replay(db, &ids).await.unwrap(), ids);
    let again = world.dead_letters(1).await.remove(0);
    assert_eq!((again.id, again.tries), (ids[0], 4));

    world.script.fix("a1");
    let (first, second) = tokio::join!(replay(db, &ids), replay(db, &ids));
    assert_eq!([first.unwrap(), second.unwrap()].concat(), ids);
    eventually(|| world.backlog(), |backlog| *backlog == Backlog::default()).await;
    assert_eq!(world.effects().await, ["a1", "a2", "a3"]);
    assert!(show(db, ids[0]).await.unwrap().is_none());
}

#[tokio::test]
async fn a_discarded_event_never_runs_and_frees_its_key() {
    let world = world!("discards", partitions: 1);
    let db = &world.db.pool;
    world.script.set("a1", Trouble::Fails);
    world.publish(&["a1", "a2"]).await;
    let _replica = Replica::start(world.inbox());
    let ids = [world.dead_letters(1).await[0].id];

    world.script.fix("a1");
    assert_eq!(discard(db, &ids).await.unwrap(), ids);
    assert!(replay(db, &ids).await.unwrap().is_empty() && discard(db, &ids).await.unwrap().is_empty());
    world.publish(&["a1", "a3"]).await;
    world.effects_become(&["a2", "a3"]).await;
}

#[tokio::test]
async fn a_broken_event_that_waited_in_line_lets_the_next_one_by() {
    let world = world!("broken-in-line", partitions: 1);
    world.script.set("a1", Trouble::Fails);
    world.publish(&["a1"]).await;
    let _replica = Replica::start(world.inbox());
    let first = world.dead_letters(1).await[0].id;
    world.publish(&["a2", "a3"]).await;
    world.caught_up().await;

    // As if a new version of the consumer could no longer read what the old one had parked.
    sqlx::query("update inbox set payload = 'x' where event_id = 'a2'")
        .execute(&world.db.pool)
        .await
        .unwrap();
    discard(&world.db.pool, &[first]).await.unwrap();
    world.effects_become(&["a3"]).await;
    assert_eq!(world.dead_letters(1).await[0].event_id, "a2");
}
