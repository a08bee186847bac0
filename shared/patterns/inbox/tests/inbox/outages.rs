//! Replicas, the database and the broker come and go.

use std::time::Duration;

use inbox::{Backlog, Inbox};
use metrics_exporter_prometheus::PrometheusBuilder;
use sqlx::postgres::PgPoolOptions;
use testkit::{Kafka, KafkaProxy, Link, eventually};
use tokio::time::sleep;

use crate::world::{Replica, Script, Topic, Trouble, World, handle};

/// An inbox with Kafka settings of its own.
fn tuned<T: Topic>(world: &World<T>, pool: &sqlx::PgPool, setting: &str, value: &str) -> Inbox<Script> {
    let mut kafka = world.kafka.config();
    Inbox::new(T::NAME, pool, kafka.set(setting, value), world.script.clone()).on(handle::<T>)
}

#[tokio::test]
async fn the_offset_never_passes_an_event_that_is_being_handled() {
    let world = world!("hangs", partitions: 2);
    world.script.set("a1", Trouble::Hangs);
    world.publish(&["a1", "c1"]).await;
    let first = Replica::start(world.inbox());
    world.script.called("a1", 1).await;

    // The other partition flows meanwhile, and its offset moves.
    world.publish(&["b1"]).await;
    world.effects_become(&["b1"]).await;
    first.stop().await;
    eventually(|| world.lag(), |lag| *lag == Some(2)).await;

    world.script.fix("a1");
    let _second = Replica::start(world.inbox());
    world.effects_become(&["b1", "a1", "c1"]).await;
}

#[tokio::test]
async fn a_replica_that_freezes_in_a_transaction_loses_its_partition_and_its_lock() {
    let world = world!("freezes", partitions: 2);
    for name in ["a1", "b1"] {
        world.script.set(name, Trouble::Hangs);
    }
    world.publish(&["a1", "b1"]).await;
    let _frozen = Replica::start(world.inbox());
    for name in ["a1", "b1"] {
        world.script.called(name, 1).await;
        world.script.fix(name);
    }

    // It is given one of the two partitions, whose lock the first replica still holds.
    let _second = Replica::start(world.inbox());
    let handled = eventually(|| world.effects(), |effects| !effects.is_empty()).await;
    assert!(handled == ["a1"] || handled == ["b1"], "{handled:?}");
}

#[tokio::test]
async fn a_replica_that_stops_hands_over_without_waiting_for_its_session_to_end() {
    let world = world!("leaves", partitions: 2);
    let leaving = Replica::start(tuned(&world, &world.db.pool, "session.timeout.ms", "250000"));
    world.publish(&["a1"]).await;
    world.effects_become(&["a1"]).await;
    leaving.stop().await;

    let _next = Replica::start(world.inbox());
    world.publish(&["a2"]).await;
    world.effects_become(&["a1", "a2"]).await;
}

#[tokio::test]
async fn a_partition_that_moves_away_and_back_is_read_again() {
    let world = world!("returns", partitions: 2);
    let _staying = Replica::start(world.inbox());
    world.publish(&["a1", "b1"]).await;
    world.caught_up().await;

    let script = Script::default();
    let visitor = Replica::start(world.inbox_with(&script));
    let mut published = 2;
    while script.is_unused() {
        world.publish(&[format!("a{published}"), format!("b{published}")]).await;
        world.caught_up().await;
        published += 2;
    }
    visitor.stop().await;

    world.publish(&["a0", "b0"]).await;
    world.caught_up().await;
    assert_eq!(world.effects().await.len(), published + 2);
}

#[tokio::test]
async fn a_long_outage_of_the_database_makes_no_dead_letters() {
    let world = world!("no-database", partitions: 1);
    let link = Link::to(world.db.address()).await;
    let pool = PgPoolOptions::new().acquire_timeout(Duration::from_millis(500));
    let pool = pool.connect_lazy(&world.db.through(&link)).unwrap();
    let _replica = Replica::start(tuned(&world, &pool, "max.poll.interval.ms", "6000").retry_after(&[]));
    world.publish(&["a1"]).await;
    world.effects_become(&["a1"]).await;

    link.cut();
    world.publish(&["a2", "a3", "a4"]).await;
    // Longer than the poll interval. With no retries, a single attempt that counted would make a dead letter.
    sleep(Duration::from_secs(7)).await;
    link.heal();

    world.effects_become(&["a1", "a2", "a3", "a4"]).await;
    assert_eq!(world.backlog().await, Backlog::default());
}

#[tokio::test]
async fn a_timeout_before_the_handler_uses_up_no_attempt() {
    let world = world!("slow-claim", partitions: 1);
    // Only the claim of a new event inserts a row that is done, so parking and the retry go through.
    let time_out_claims = sqlx::raw_sql(
        "create function time_out() returns trigger language plpgsql as $$ begin raise query_canceled; end $$;
         create trigger slow before insert on inbox for each row when (new.state = 'done') execute function time_out()",
    );
    time_out_claims.execute(&world.db.pool).await.unwrap();
    world.publish(&["a1"]).await;

    let _replica = Replica::start(world.inbox().retry_after(&[]));
    world.effects_become(&["a1"]).await;
    let tries = sqlx::query_scalar::<_, i32>("select tries from inbox").fetch_one(&world.db.pool);
    assert_eq!(tries.await.unwrap(), 0);
}

#[tokio::test]
async fn a_consumer_finds_a_late_topic_and_outlives_its_broker() {
    let world = world!("late", partitions: 0, on: Kafka::private().await);
    world.kafka.kill().await;
    let _replica = Replica::start(world.inbox());
    assert_eq!(world.lag().await, None);
    world.kafka.start().await;
    eventually(|| world.lag(), Option::is_some).await;

    world.kafka.create_topic(world.topic(), 1).await;
    world.publish(&["a1"]).await;
    world.effects_become(&["a1"]).await;

    world.kafka.kill().await;
    world.kafka.start().await;
    world.publish(&["a2"]).await;
    world.effects_become(&["a1", "a2"]).await;
}

#[tokio::test]
async fn a_client_that_cannot_reach_its_coordinator_while_kafka_is_up_is_replaced() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recorder = metrics::set_default_local_recorder(&recorder);
    let world = world!("stranded", partitions: 1);
    let proxy = KafkaProxy::to(&world.kafka.hosts()).await;
    let _replica = Replica::start(world.inbox_through(&proxy));
    world.publish(&["a1"]).await;
    world.effects_become(&["a1"]).await;

    proxy.hold_offset_requests(true);
    let page = || async { recorder.handle().render() };
    eventually(page, |page| page.contains(r#"inbox_restarts_total{consumer="stranded"}"#)).await;
    proxy.hold_offset_requests(false);

    world.publish(&["a2"]).await;
    world.effects_become(&["a1", "a2"]).await;
}
