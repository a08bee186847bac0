//! A publisher is released before its consumer.

use std::marker::PhantomData;

use anyhow::Result;
use events::{Envelope, Event};
use inbox::{Backlog, Inbox, Tx};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::world::{Replica, Script, Topic, World, handle, take_effect};

/// A step as a later release reads it: its name may be anything.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct Later<T, const VERSION: u8> {
    name: Value,
    #[serde(skip)]
    topic: PhantomData<T>,
}

impl<T: Topic, const VERSION: u8> Event for Later<T, VERSION> {
    const TYPE: &str = if VERSION == 1 { "test.step.v1" } else { "test.step.v10" };
    const TOPIC: &str = T::NAME;

    fn key(&self) -> String {
        "a".to_owned()
    }
}

async fn handle_later<T, const V: u8>(tx: &mut Tx, _: &Script, event: Envelope<Later<T, V>>) -> Result<()> {
    Ok(take_effect(tx, &event.id).await?)
}

#[tokio::test]
async fn an_event_with_unreadable_data_holds_its_key_until_a_release_can_read_it() {
    fn later<T: Topic>(world: &World<T>) -> Inbox<Script> {
        world.bare_inbox(T::NAME, &world.db.pool).on(handle_later::<T, 1>)
    }
    let world = world!("unreadable-data", partitions: 1);
    let mut event = world.envelope("a1");
    event["data"]["name"] = json!(7);
    waits_for(&world, event, "expected a string", later(&world)).await;
}

#[tokio::test]
async fn a_newer_version_holds_its_key_until_a_release_has_a_handler_for_it() {
    fn later<T: Topic>(world: &World<T>) -> Inbox<Script> {
        world.bare_inbox(T::NAME, &world.db.pool).on(handle::<T>).on(handle_later::<T, 10>)
    }
    let world = world!("newer-version", partitions: 1);
    let mut event = world.envelope("a1");
    event["type"] = json!("test.step.v10");
    waits_for(&world, event, "test.step.v10 is newer than test.step.v1", later(&world)).await;
}

async fn waits_for<T: Topic>(world: &World<T>, a1: Value, reason: &str, later: Inbox<Script>) {
    world.send(0, "a", a1.to_string().as_bytes()).await;
    world.publish(&["a2", "b1"]).await;
    let old = Replica::start(world.inbox());
    world.effects_become(&["b1"]).await;
    let letter = world.dead_letters(1).await.remove(0);
    assert!(letter.reason.contains(reason), "{letter:?}");
    assert_eq!((letter.tries, letter.waiting), (1, 1));
    old.stop().await;

    let _new = Replica::start(later);
    world.effects_become(&["b1", "a1", "a2"]).await;
    assert_eq!(world.backlog().await, Backlog::default());
}

#[tokio::test]
async fn an_older_version_and_a_type_with_a_longer_name_are_still_skipped() {
    let world = world!("other-versions", partitions: 1);
    for (name, event_type) in
        [("a1", "test.step.v0"), ("a2", "test.step.taken.v2"), ("a3", "test.step.vague")]
    {
        let mut event = world.envelope(name);
        event["type"] = json!(event_type);
        world.send(0, "a", event.to_string().as_bytes()).await;
    }
    world.publish(&["a4"]).await;

    let _replica = Replica::start(world.inbox());
    world.effects_become(&["a4"]).await;
    assert_eq!(world.backlog().await, Backlog::default());
}
