//! What a handler publishes has the same ids each time that its cause is handled.

use std::collections::HashSet;

use anyhow::Result;
use events::Envelope;
use inbox::{Inbox, Tx};
use testkit::eventually;

use crate::world::{Replica, Script, Step, Topic, World, take_effect};

/// Notes the ids of two events that are alike in all else.
async fn answer<T: Topic>(tx: &mut Tx, _: &Script, event: Envelope<Step<T>>) -> Result<()> {
    for _ in 0..2 {
        let id = Envelope::new("/tests", &event.data).id;
        take_effect(tx, &id).await?;
    }
    Ok(())
}

async fn fetch<T>(_: &Script, _: &Envelope<Step<T>>) -> Result<()> {
    Ok(())
}

async fn answer_fetched<T: Topic>(
    tx: &mut Tx,
    script: &Script,
    event: Envelope<Step<T>>,
    (): (),
) -> Result<()> {
    answer(tx, script, event).await
}

#[tokio::test]
async fn the_same_cause_gives_the_same_ids_and_no_other_event_or_consumer_gets_them() {
    async fn ids<T: Topic>(world: &World<T>, consumer: &str, fetches: bool) -> Vec<String> {
        inbox::forget(&world.db.pool, consumer).await.unwrap();
        sqlx::query("delete from effects").execute(&world.db.pool).await.unwrap();
        let inbox: Inbox<Script> = world.bare_inbox(consumer, &world.db.pool);
        let inbox =
            if fetches { inbox.on_fetched(fetch::<T>, answer_fetched::<T>) } else { inbox.on(answer::<T>) };
        let replica = Replica::start(inbox);
        let ids = eventually(|| world.effects(), |ids| ids.len() == 4).await;
        replica.stop().await;
        ids
    }
    let world = world!("derived", partitions: 1);
    world.publish(&["a1", "a2"]).await;

    let first = ids(&world, "derived", false).await;
    assert_eq!(ids(&world, "derived", false).await, first);
    assert_eq!(ids(&world, "derived", true).await, first);
    let other = ids(&world, "derived-other", false).await;
    assert_eq!(HashSet::<_>::from_iter(first.iter().chain(&other)).len(), 8);
}
