//! Any mix of repeats, failures, restarts and replicas gives each effect once, in order per key.
//!
//! The two replicas read from two brokers that are sent the same records. So both handle every partition
//! all the time, which in one group happens only for a moment, when a replica freezes and wakes.

use std::collections::BTreeMap;

use inbox::{Backlog, dead_letters};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use testkit::{Kafka, eventually};

use crate::world::{Replica, Topic, Trouble, World, key_of};

const CASES: usize = 8;
const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];

#[derive(Clone, Debug)]
enum Action {
    /// New events, each with its key and the number of times that it fails.
    Publish(Vec<(usize, usize)>),
    /// All events from some earlier one on, as after a relay's crash.
    Repeat(Index),
    Restart {
        replica: usize,
        gently: bool,
    },
    DropConnections,
    ReplayDeadLetters,
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let failures = prop_oneof![6 => Just(0), 1 => 1..12_usize];
    let action = prop_oneof![
        20 => prop::collection::vec((0..KEYS.len(), failures), 1..12).prop_map(Action::Publish),
        5 => any::<Index>().prop_map(Action::Repeat),
        2 => (0..2_usize, any::<bool>()).prop_map(|(replica, gently)| Action::Restart { replica, gently }),
        2 => Just(Action::DropConnections),
        3 => Just(Action::ReplayDeadLetters),
    ];
    prop::collection::vec(action, 20..40)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_effect_happens_once_and_in_order_per_key() {
    let world = world!("any-mix", partitions: 2);
    let twin = world.twin_on(Kafka::private().await).await;
    let worlds = [&world, &twin];
    let pool = sqlx::PgPool::connect(&format!("{}?application_name=replica", world.db.url)).await.unwrap();
    let start = |replica: usize| Replica::start(worlds[replica].inbox_on(world.topic(), &pool));
    let mut replicas = [start(0), start(1)];

    let mut published = Vec::new();
    let mut runner = TestRunner::deterministic();
    for _ in 0..CASES {
        let actions = actions().new_tree(&mut runner).unwrap().current();
        for action in actions.clone() {
            let mut from = published.len();
            match action {
                Action::Publish(events) => {
                    for (key, failures) in events {
                        let name = format!("{}{}", KEYS[key], published.len());
                        world.script.set(&name, Trouble::FailsTimes(failures));
                        published.push(name);
                    }
                }
                Action::Repeat(back) => from -= back.index(from.min(40) + 1),
                Action::Restart { replica, gently } => {
                    let old = std::mem::replace(&mut replicas[replica], start(replica));
                    if gently { old.stop().await } else { old.abort().await }
                }
                Action::DropConnections => drop_connections(&world).await,
                Action::ReplayDeadLetters => replay_all(&world).await,
            }
            tokio::join!(world.publish(&published[from..]), twin.publish(&published[from..]));
        }

        let settle = || async {
            replay_all(&world).await;
            (world.effects().await.len(), world.backlog().await)
        };
        eventually(settle, |(effects, backlog)| {
            *effects >= published.len() && *backlog == Backlog::default()
        })
        .await;
        assert_eq!(by_key(&world.effects().await), by_key(&published), "after {actions:?}");
    }

    tokio::join!(world.caught_up(), twin.caught_up());
    assert_eq!(by_key(&world.effects().await), by_key(&published));
}

async fn drop_connections<T: Topic>(world: &World<T>) {
    sqlx::query("select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'replica'")
        .execute(&world.db.pool)
        .await
        .unwrap();
}

async fn replay_all<T: Topic>(world: &World<T>) {
    let letters = dead_letters::list(&world.db.pool, None, 100).await.unwrap();
    let ids: Vec<_> = letters.iter().map(|letter| letter.id).collect();
    dead_letters::replay(&world.db.pool, &ids).await.unwrap();
}

fn by_key(names: &[String]) -> BTreeMap<&str, Vec<&str>> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for name in names {
        by_key.entry(key_of(name)).or_default().push(name.as_str());
    }
    by_key
}
