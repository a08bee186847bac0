//! Each event takes effect once.

use std::time::Duration;

use anyhow::Result;
use events::{Cause, Envelope};
use inbox::{Backlog, Inbox, Tx};
use metrics_exporter_prometheus::PrometheusBuilder;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::json;
use sqlx::types::Json;
use testkit::eventually;

use crate::world::{Replica, Script, Step, Topic, Trouble, World, take_effect};

#[tokio::test]
async fn a_repeat_has_no_effect_and_the_offset_passes_it() {
    let world = world!("repeats", partitions: 1);
    world.publish(&["a1", "a1"]).await;
    let _replica = Replica::start(world.inbox());
    world.effects_become(&["a1"]).await;

    world.publish(&["a1", "a2"]).await;
    world.caught_up().await;
    assert_eq!(world.effects().await, ["a1", "a2"]);
    assert_eq!(world.backlog().await, Backlog::default());
}

#[tokio::test]
async fn an_event_that_reaches_two_replicas_at_once_takes_effect_once() {
    let world = world!("twins", partitions: 2);
    let _replicas = [Replica::start(world.inbox()), Replica::start(world.inbox())];
    for number in 0..50 {
        let event = world.envelope(&format!("a{number}")).to_string();
        tokio::join!(world.send(0, "a", event.as_bytes()), world.send(1, "a", event.as_bytes()));
    }
    world.caught_up().await;
    eventually(|| world.backlog(), |backlog| *backlog == Backlog::default()).await;
    assert_eq!(world.effects().await.len(), 50);
}

#[tokio::test]
async fn two_sources_may_use_the_same_id() {
    let world = world!("sources", partitions: 1);
    let mut other = world.envelope("a1");
    other["source"] = json!("/elsewhere");
    world.publish(&["a1"]).await;
    world.send(0, "a", other.to_string().as_bytes()).await;

    let _replica = Replica::start(world.inbox());
    world.effects_become(&["a1", "a1"]).await;
}

#[tokio::test]
async fn a_failed_attempt_leaves_no_effect_and_its_retry_runs() {
    let world = world!("retries", partitions: 1);
    world.script.set("a1", Trouble::FailsTimes(2));
    world.publish(&["a1"]).await;

    let _replica = Replica::start(world.inbox());
    world.script.called("a1", 3).await;
    world.effects_become(&["a1"]).await;
    let outcomes = inbox::outcomes(&world.db.pool, &["a1".to_owned(), "unseen".to_owned()]).await.unwrap();
    assert_eq!(json!(outcomes), json!([{ "consumer": "retries", "event_id": "a1", "state": "done" }]));
}

#[tokio::test]
async fn a_handler_that_panics_or_swallows_an_error_loses_no_event() {
    let world = world!("careless", partitions: 1);
    world.script.set("a1", Trouble::Panics);
    world.script.set("c1", Trouble::SwallowsAnError);
    world.publish(&["a1", "b1", "c1"]).await;

    let _replica = Replica::start(world.inbox());
    let letters = world.dead_letters(2).await;
    assert_eq!(letters[0].reason, "the handler panicked: a1 is too much");
    assert!(letters[1].reason.contains("transaction is aborted"), "{letters:?}");
    assert_eq!(world.effects().await, ["b1"]);
}

#[tokio::test]
async fn an_unknown_type_is_skipped_and_an_unknown_field_is_ignored() {
    let world = world!("unknowns", partitions: 1);
    let (mut unknown, mut extended) = (world.envelope("a1"), world.envelope("a2"));
    unknown["type"] = json!("test.leap.v1");
    extended["data"]["colour"] = json!("red");
    extended["tenant"] = json!("north");
    for event in [&unknown, &extended, &unknown] {
        world.send(0, "a", event.to_string().as_bytes()).await;
    }

    let _replica = Replica::start(world.inbox());
    world.caught_up().await;
    assert_eq!(world.effects().await, ["a2"]);
    assert_eq!(world.backlog().await, Backlog::default());
}

#[tokio::test]
async fn a_batch_handler_gets_sets_in_order_with_the_repeats_taken_out() {
    async fn all<T>(tx: &mut Tx, _: &Script, events: &[Envelope<Step<T>>]) -> Result<()> {
        let names: Vec<_> = events.iter().map(|event| event.data.name.as_str()).collect();
        Ok(take_effect(tx, &names.join(" ")).await?)
    }
    fn inbox<T: Topic>(world: &World<T>) -> Inbox<Script> {
        world.bare_inbox(T::NAME, &world.db.pool).on_batch(all::<T>)
    }
    let world = world!("sets", partitions: 1);
    let names: Vec<_> = (0..600).map(|number| format!("a{number}")).collect();
    world.publish(&names.iter().flat_map(|name| [name, name]).collect::<Vec<_>>()).await;

    let _replica = Replica::start(inbox(&world));
    world.caught_up().await;
    let sets = world.effects().await;
    assert_eq!(sets.join(" "), names.join(" "));
    assert!(sets.len() < names.len() / 2, "{} transactions", sets.len());
}

#[tokio::test]
async fn both_halves_of_a_handler_run_in_the_cause_of_their_event() {
    async fn fetch<T>(_: &Script, _: &Envelope<Step<T>>) -> Result<Cause> {
        Ok(Cause::current())
    }
    async fn apply<T>(tx: &mut Tx, _: &Script, _: Envelope<Step<T>>, fetched: Cause) -> Result<()> {
        Ok(take_effect(tx, &fetched.correlation_id.unwrap_or_default()).await?)
    }
    fn inbox<T: Topic>(world: &World<T>) -> Inbox<Script> {
        world.bare_inbox(T::NAME, &world.db.pool).on_fetched(fetch::<T>, apply::<T>)
    }
    let world = world!("causes", partitions: 1);
    let mut event = world.envelope("a1");
    event["correlationid"] = json!("request-7");
    world.send(0, "a", event.to_string().as_bytes()).await;

    let _replica = Replica::start(inbox(&world));
    world.effects_become(&["request-7"]).await;
    let Json(cause): Json<Cause> =
        sqlx::query_scalar("select cause from effects").fetch_one(&world.db.pool).await.unwrap();
    assert_eq!(
        (cause.correlation_id.unwrap(), cause.causation_id.unwrap()),
        ("request-7".into(), "a1".into())
    );
}

#[tokio::test]
async fn old_ids_are_forgotten_on_request_but_never_a_dead_letter() {
    let world = world!("forgetful", partitions: 1);
    world.script.set("a1", Trouble::Fails);
    world.publish(&["a1"]).await;
    let _replica = Replica::start(world.inbox().keep_ids_for(Duration::from_millis(100)));
    world.dead_letters(1).await;

    world.publish(&["b1"]).await;
    world.effects_become(&["b1"]).await;
    let ids = ["a1".to_owned(), "b1".to_owned()];
    let known = || async { inbox::outcomes(&world.db.pool, &ids).await.unwrap() };
    assert_eq!(eventually(known, |known| known.len() < 2).await[0].state, "dead");
}

#[tokio::test]
async fn a_consumer_with_a_new_name_reads_all_again_and_the_old_one_can_be_forgotten() {
    let world = world!("rebuilds", partitions: 2);
    world.publish(&["a1", "a2"]).await;
    let old = Replica::start(world.inbox());
    world.effects_become(&["a1", "a2"]).await;
    old.stop().await;

    let new = || world.inbox_on("rebuilds-2", &world.db.pool);
    let (watched, before) = (new(), new().lag().await.unwrap().remove(0));
    assert_eq!((before.events, before.trimmed, before.has_caught_up_with(&before)), (2, false, false));
    let _new = Replica::start(new());
    eventually(|| watched.lag(), |now| now.as_ref().is_ok_and(|now| now[0].has_caught_up_with(&before)))
        .await
        .unwrap();
    assert_eq!(world.effects().await, ["a1", "a2", "a1", "a2"]);

    inbox::forget(&world.db.pool, "rebuilds").await.unwrap();
    let outcomes = inbox::outcomes(&world.db.pool, &["a1".to_owned()]).await.unwrap();
    assert_eq!(outcomes.iter().map(|outcome| &outcome.consumer).collect::<Vec<_>>(), ["rebuilds-2"]);
}

#[tokio::test]
async fn lag_counts_only_what_kafka_still_has_and_says_that_some_is_gone() {
    let world = world!("trimmed", partitions: 1);
    world.publish(&["a1", "a2", "a3"]).await;
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(world.topic(), 0, Offset::Offset(2)).unwrap();
    let admin: AdminClient<_> = world.kafka.config().create().unwrap();
    admin.delete_records(&before, &AdminOptions::new()).await.unwrap();

    let config = world.kafka.config();
    let lag = eventually(|| inbox::lag(&config, "nobody", &["trimmed", "never-made"]), Result::is_ok).await;
    assert_eq!(
        json!(lag.unwrap()),
        json!([
            { "topic": "trimmed", "events": 1, "trimmed": true },
            { "topic": "never-made", "events": 0, "trimmed": false },
        ])
    );
}

#[tokio::test]
async fn another_tool_can_apply_the_migrations() {
    let db = testkit::Database::new().await;
    for migration in inbox::migrations().iter() {
        sqlx::raw_sql(migration.sql.clone()).execute(&db.pool).await.unwrap();
    }
    assert_eq!(inbox::backlog(&db.pool).await.unwrap(), Backlog::default());
}

#[tokio::test]
async fn each_background_loop_reports_its_last_success() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recorder = metrics::set_default_local_recorder(&recorder);
    let world = world!("gauged", partitions: 1);
    let _replica = Replica::start(world.inbox().keep_ids_for(Duration::from_secs(3600)));

    for job in ["retry", "unreadable", "prune"] {
        let name = format!(r#"worker_last_success_timestamp_seconds{{worker="inbox-gauged-{job}"}} "#);
        let has_succeeded =
            |page: &String| page.lines().filter_map(|line| line.strip_prefix(&name)).any(|time| time != "0");
        eventually(|| async { recorder.handle().render() }, has_succeeded).await;
    }
}
