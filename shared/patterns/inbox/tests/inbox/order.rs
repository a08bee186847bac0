//! A failure holds back its own key, and no other.

use inbox::{Backlog, dead_letters};
use testkit::eventually;

use crate::world::{DELAYS, Replica, Trouble};

#[tokio::test]
async fn a_failing_event_holds_back_its_key_while_other_keys_flow() {
    let world = world!("holds", partitions: 1);
    world.script.set("a1", Trouble::Fails);
    world.publish(&["a1", "b1", "a2", "b2"]).await;

    let _replica = Replica::start(world.inbox());
    world.caught_up().await;
    let letter = world.dead_letters(1).await.remove(0);
    assert_eq!((letter.event_id.as_str(), letter.tries, letter.waiting), ("a1", 3, 1));
    assert_eq!(world.effects().await, ["b1", "b2"]);
    assert_eq!(world.backlog().await, Backlog { parked: 1, dead: 1 });
}

#[tokio::test]
async fn among_independent_events_nothing_waits() {
    let world = world!("independent", partitions: 1);
    world.script.set("a1", Trouble::Fails);
    world.publish(&["a1", "b1", "a2", "b2"]).await;

    let _replica = Replica::start(world.inbox().independent());
    world.effects_become(&["b1", "a2", "b2"]).await;
    assert_eq!(world.dead_letters(1).await[0].waiting, 0);
}

#[tokio::test]
async fn a_long_queue_goes_on_in_order_and_stops_at_its_next_failure() {
    let world = world!("lines", partitions: 1);
    let names: Vec<_> = (0..300).map(|number| format!("a{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    world.script.set("a0", Trouble::Fails);
    world.script.set("a170", Trouble::Fails);
    world.publish(&names).await;
    let _replicas = [Replica::start(world.inbox()), Replica::start(world.inbox())];
    world.caught_up().await;

    for (failing, handled) in [("a0", 170), ("a170", 300)] {
        let letter = world.dead_letters(1).await.remove(0);
        assert_eq!(letter.event_id, failing);
        world.script.fix(failing);
        dead_letters::replay(&world.db.pool, &[letter.id]).await.unwrap();
        world.effects_become(&names[..handled]).await;
    }
}

#[tokio::test]
async fn an_outage_of_a_called_service_uses_up_no_attempts_and_holds_up_no_other_key() {
    let world = world!("called", partitions: 1);
    world.script.set("a1", Trouble::MeetsOutage);
    world.publish(&["a1"]).await;
    let _replica = Replica::start(world.inbox());
    world.script.called("a1", 1).await;

    world.publish(&["a2", "b1"]).await;
    world.effects_become(&["b1"]).await;
    world.script.called("a1", DELAYS.len() + 2).await;
    assert_eq!(world.backlog().await, Backlog { parked: 2, dead: 0 });

    world.script.fix("a1");
    world.effects_become(&["b1", "a1", "a2"]).await;
}

#[tokio::test]
async fn many_events_that_wait_out_an_outage_delay_no_retry_on_another_partition() {
    let world = world!("crowded", partitions: 2);
    let _replica = Replica::start(world.inbox());
    let park_many = sqlx::query(
        "insert into inbox (consumer, source, event_id, state, topic, partition, kafka_offset, payload, tries, retry_at)
         select 'crowded', '/tests', number, 'parked', 'crowded', 1, number, $1, 0, '2000-01-01'
         from generate_series(1, 5000) as number",
    );
    world.script.set("a1", Trouble::MeetsOutage);
    park_many.bind(world.envelope("a1").to_string().as_bytes()).execute(&world.db.pool).await.unwrap();

    world.script.set("b1", Trouble::Fails);
    world.publish(&["b1"]).await;
    assert_eq!(world.dead_letters(1).await[0].event_id, "b1");
}

#[tokio::test]
async fn a_handler_that_keeps_timing_out_leaves_time_for_other_keys_and_ends_in_a_dead_letter() {
    let world = world!("slow", partitions: 1);
    let db = &world.db.pool;
    world.script.set("a1", Trouble::TimesOut);
    world.script.set("c1", Trouble::IdlesTooLong);
    world.publish(&["a1", "b1", "c1"]).await;
    let _replica = Replica::start(world.inbox());
    world.effects_become(&["b1"]).await;

    let resting = "select tries from inbox where retry_at - changed_at >= '30 seconds'";
    let tries = || async { sqlx::query_scalar::<_, i32>(resting).fetch_all(db).await.unwrap() };
    eventually(tries, |tries| *tries == [2, 2]).await;

    sqlx::query("update inbox set retry_at = now() where state = 'parked'").execute(db).await.unwrap();
    let letters = world.dead_letters(2).await;
    assert_eq!([letters[0].tries, letters[1].tries], [3, 3]);
}
