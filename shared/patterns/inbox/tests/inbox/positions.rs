//! A consumer skips nothing when its database is restored, or its topic is made again.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use testkit::{Kafka, KafkaProxy, eventually};

use crate::world::{Replica, Topic, Trouble, World};

const TABLES: [&str; 3] = ["inbox", "inbox_positions", "effects"];

async fn back_up<T>(world: &World<T>) {
    run(world, TABLES.map(|table| format!("create table backup_{table} as table {table};")).concat()).await;
}

async fn restore<T>(world: &World<T>) {
    let restore = |table| format!("delete from {table}; insert into {table} table backup_{table};");
    run(world, TABLES.map(restore).concat()).await;
}

async fn run<T>(world: &World<T>, sql: String) {
    sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&world.db.pool).await.unwrap();
}

/// As an operator would, or a consumer that keeps its position in Kafka alone.
async fn set_group_offset<T: Topic>(world: &World<T>, offset: i64) {
    let consumer: BaseConsumer = world.kafka.config().set("group.id", T::NAME).create().unwrap();
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(T::NAME, 0, Offset::Offset(offset)).unwrap();
    eventually(|| async { consumer.commit(&offsets, CommitMode::Sync) }, Result::is_ok).await.unwrap();
}

#[tokio::test]
async fn a_database_that_is_restored_reads_the_gap_again_and_no_more() {
    let world = world!("restored", partitions: 1);
    let replica = Replica::start(world.inbox());
    world.publish(&["a1"]).await;
    world.effects_become(&["a1"]).await;
    back_up(&world).await;
    world.publish(&["a2", "a3"]).await;
    world.caught_up().await;
    replica.stop().await;

    restore(&world).await;
    // Without its id, the first event would take effect again if it were read.
    run(&world, "delete from inbox".into()).await;
    let _replica = Replica::start(world.inbox());

    world.effects_become(&["a1", "a2", "a3"]).await;
}

#[tokio::test]
async fn a_backup_from_before_the_consumer_first_ran_reads_from_the_start() {
    let world = world!("restored-empty", partitions: 1);
    back_up(&world).await;
    world.publish(&["a1", "a2"]).await;
    let replica = Replica::start(world.inbox());
    world.caught_up().await;
    replica.stop().await;

    restore(&world).await;
    let _replica = Replica::start(world.inbox());

    world.effects_become(&["a1", "a2"]).await;
}

#[tokio::test]
async fn a_database_that_goes_back_under_a_running_consumer_is_noticed_busy_or_idle() {
    let world = world!("failed-over", partitions: 1);
    let _replica = Replica::start(world.inbox());
    world.publish(&["a1"]).await;
    world.effects_become(&["a1"]).await;
    back_up(&world).await;
    world.publish(&["a2"]).await;
    world.effects_become(&["a1", "a2"]).await;

    restore(&world).await;
    world.publish(&["a3"]).await;
    world.effects_become(&["a1", "a2", "a3"]).await;

    restore(&world).await;
    world.effects_become(&["a1", "a2", "a3"]).await;
}

#[tokio::test]
async fn an_event_that_fails_does_not_move_a_lost_position_on() {
    let world = world!("failed-over-and-failing", partitions: 1);
    let _replica = Replica::start(world.inbox());
    world.publish(&["a1"]).await;
    world.effects_become(&["a1"]).await;
    back_up(&world).await;
    world.publish(&["a2"]).await;
    world.effects_become(&["a1", "a2"]).await;

    restore(&world).await;
    world.script.set("b1", Trouble::Fails);
    world.publish(&["b1"]).await;

    world.dead_letters(1).await;
    world.effects_become(&["a1", "a2"]).await;
}

#[tokio::test]
async fn a_topic_that_is_made_again_under_a_running_consumer_is_read_from_its_start() {
    // A restart raises the old topic's leader epoch above the new one's, which the client does not expect.
    let mut world = world!("recreated", partitions: 1, on: Kafka::private().await);
    world.kafka.kill().await;
    world.kafka.start().await;
    let proxy = KafkaProxy::to(&world.kafka.hosts()).await;
    let _replica = Replica::start(world.inbox_through(&proxy));
    world.publish(&["a1", "a2"]).await;
    world.effects_become(&["a1", "a2"]).await;

    // The new topic grows past the old offset before the consumer sees it.
    proxy.hold_fetches(true);
    world.recreate_topic().await;
    world.publish(&["a3", "a4", "a5", "a6"]).await;
    proxy.hold_fetches(false);

    world.effects_become(&["a1", "a2", "a3", "a4", "a5", "a6"]).await;
    world.caught_up().await;
}

#[tokio::test]
async fn a_position_in_an_earlier_topic_of_the_same_name_counts_for_nothing() {
    let mut world = world!("recreated-while-down", partitions: 1);
    world.publish(&["a1", "a2"]).await;
    let replica = Replica::start(world.inbox());
    world.caught_up().await;
    replica.stop().await;

    world.recreate_topic().await;
    world.publish(&["a3", "a4", "a5"]).await;
    // A replica that had not noticed yet may have committed this.
    set_group_offset(&world, 2).await;
    let _replica = Replica::start(world.inbox());

    world.effects_become(&["a1", "a2", "a3", "a4", "a5"]).await;
}

#[tokio::test]
async fn a_position_past_the_end_of_a_log_that_was_cut_short_goes_back() {
    let world = world!("truncated", partitions: 1);
    world.publish(&["a1"]).await;
    let replica = Replica::start(world.inbox());
    world.caught_up().await;
    replica.stop().await;

    // As if the consumer had read nine more, which the broker then lost.
    run(&world, "update inbox_positions set next_offset = 10".into()).await;
    set_group_offset(&world, 10).await;
    world.publish(&["a2"]).await;
    let _replica = Replica::start(world.inbox());

    world.effects_become(&["a1", "a2"]).await;
    let stored = sqlx::query_scalar::<_, i64>("select next_offset from inbox_positions");
    assert_eq!(stored.fetch_one(&world.db.pool).await.unwrap(), 2);
}

#[tokio::test]
async fn a_consumer_with_only_a_group_offset_goes_on_from_there_and_can_be_rewound() {
    let world = world!("upgraded", partitions: 1);
    world.publish(&["a1", "a2", "a3"]).await;
    set_group_offset(&world, 2).await;
    let replica = Replica::start(world.inbox());
    world.effects_become(&["a3"]).await;
    world.caught_up().await;
    replica.stop().await;

    set_group_offset(&world, 0).await;
    let _replica = Replica::start(world.inbox());

    world.effects_become(&["a3", "a1", "a2"]).await;
}
