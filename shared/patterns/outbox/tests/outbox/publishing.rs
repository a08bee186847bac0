//! What `publish` stores and refuses, and what Kafka gets.

use std::time::Duration;

use events::Envelope;
use outbox::{Backlog, Error, MAX_EVENT_BYTES, Outbox};
use rdkafka::Message;
use rdkafka::message::Headers;
use sqlx::postgres::PgPoolOptions;
use testkit::{Database, Link, eventually};

use crate::counters::{self, open, step};
use crate::rig::{Reading, Rig};

with_both_relays! {
    an_event_arrives_as_a_cloud_event_under_its_key,
    the_largest_event_arrives_and_a_larger_one_is_refused_before_the_commit,
    a_request_cancelled_during_begin_does_not_swallow_the_next_commit,
}

async fn an_event_arrives_as_a_cloud_event_under_its_key(reading: Reading) {
    let rig = Rig::new().await;
    let _relay = rig.start(reading).await;
    let (key, text) = ("Zoë's \"счётчик\" 🎧", "a NUL \0, a \\ and a\nline break");
    let mut tx = rig.db.pool.begin().await.unwrap();
    let mut event = step(&mut tx, key, 1).await.unwrap().remove(0);
    event.padding = text.to_owned();
    rig.outbox.publish(&mut tx, &event).await.unwrap();
    tx.commit().await.unwrap();

    rig.assert_all_arrived().await;
    let record = &rig.records().await[0];
    assert_eq!(record.key(), Some(key.as_bytes()));
    let header = record.headers().unwrap().get(0);
    assert_eq!((header.key, header.value), ("content-type", Some(&b"application/cloudevents+json"[..])));
    let Envelope { source, event_type, data, .. } = open(record);
    assert_eq!([source, event_type, data.padding], ["/counters", "test.counted.v1", text]);
}

async fn the_largest_event_arrives_and_a_larger_one_is_refused_before_the_commit(reading: Reading) {
    let rig = Rig::new().await;
    let _relay = rig.start(reading).await;
    let mut tx = rig.db.pool.begin().await.unwrap();
    let mut events = step(&mut tx, "a", 5).await.unwrap();
    // Random, so that compression cannot help it through.
    let mut random = fastrand::Rng::with_seed(7);
    let noise: String = (0..MAX_EVENT_BYTES).map(|_| random.alphanumeric()).collect();

    events[4].padding = noise.clone();
    let Err(Error::TooLarge { bytes, limit }) = rig.outbox.publish_all(&mut tx, &events).await else {
        panic!("an event that is too large was not refused");
    };
    // The envelope's time may take up to ten more characters.
    let fits = noise.len() - (bytes - limit) - 10;
    events.iter_mut().for_each(|event| event.padding = noise[..fits].to_owned());
    rig.outbox.publish_all(&mut tx, &events).await.unwrap();
    tx.commit().await.unwrap();
    rig.count("a", 1).await;

    rig.assert_all_arrived().await;
}

async fn a_request_cancelled_during_begin_does_not_swallow_the_next_commit(reading: Reading) {
    let rig = Rig::new().await;
    let _relay = rig.start(reading).await;
    let link = Link::to(rig.db.address()).await;
    let pool = PgPoolOptions::new().max_connections(1).test_before_acquire(false);
    let pool = pool.connect(&rig.db.through(&link)).await.unwrap();

    link.freeze();
    assert!(tokio::time::timeout(Duration::from_millis(50), pool.begin()).await.is_err());
    link.heal();
    counters::begin(&pool, &rig.outbox, "a", 1).await.unwrap().commit().await.unwrap();

    assert_eq!(rig.ask::<(i64,)>("select count from counters").await, [(1,)]);
    rig.assert_all_arrived().await;
    let stuck =
        "select pid from pg_stat_activity where datname = current_database() and state ~ 'in transaction'";
    eventually(|| rig.ask::<(i32,)>(stuck), Vec::is_empty).await;
}

#[tokio::test]
async fn an_undeclared_type_is_refused() {
    let rig = Rig::new().await;
    let error = counters::begin(&rig.db.pool, &Outbox::new("/counters"), "a", 1).await.unwrap_err();
    assert!(matches!(error.downcast(), Ok(Error::Undeclared("test.counted.v1"))));
}

#[tokio::test]
async fn the_backlog_counts_committed_events_that_wait() {
    let rig = Rig::new().await;
    let _open = rig.begin("open", 1).await;
    assert_eq!(outbox::backlog(&rig.db.pool).await.unwrap(), Backlog::default());

    rig.count("a", 3).await;
    let backlog = outbox::backlog(&rig.db.pool).await.unwrap();
    assert_eq!((backlog.depth, backlog.slot_lag_bytes), (3, None));
    assert!(backlog.oldest_seconds > 0.0);
}

#[tokio::test]
async fn replicas_can_migrate_at_the_same_time() {
    let db = Database::new().await;
    tokio::try_join!(outbox::migrate(&db.pool), outbox::migrate(&db.pool)).unwrap();
    assert_eq!(outbox::backlog(&db.pool).await.unwrap().depth, 0);
}

#[tokio::test]
async fn another_tool_can_apply_the_migrations() {
    let db = Database::new().await;
    for migration in outbox::migrations().iter() {
        sqlx::raw_sql(migration.sql.clone()).execute(&db.pool).await.unwrap();
    }
    assert_eq!(outbox::backlog(&db.pool).await.unwrap().depth, 0);
}

#[tokio::test]
async fn the_journal_lists_what_was_committed_since_it_was_asked_for_until_that_is_pruned() {
    let rig = Rig::new().await;
    let journal = || rig.ask::<(String, String, String)>("select event_id, type, key from outbox_journal");
    rig.count("before", 1).await;
    rig.outbox.clone().keep_journal();
    rig.begin("rolled back", 1).await.rollback().await.unwrap();
    rig.count("after", 2).await;

    let published =
        "select payload::json->>'id', payload::json->>'type', key from outbox where key = 'after'";
    outbox::prune_journal(&rig.db.pool, std::time::Duration::from_secs(3600)).await.unwrap();
    assert_eq!((journal().await.len(), journal().await), (2, rig.ask(published).await));

    outbox::prune_journal(&rig.db.pool, std::time::Duration::ZERO).await.unwrap();
    assert!(journal().await.is_empty());
}
