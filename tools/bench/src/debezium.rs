//! Runs Debezium on the outbox table in place of our relay, and checks that no consumer could tell.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use events::Envelope;
use inbox::{Inbox, Tx};
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedMessage};
use sqlx::PgPool;
use testkit::eventually;
use tokio_util::sync::CancellationToken;

use crate::frame::Bench;
use crate::outbox::{Sample, Side, TOPIC, database, start_kafka};
use crate::report::Row;

const EVENTS: u64 = 200;
const KEYS: u64 = 20;

/// A check has no figures: it passes or fails.
pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (kafka, (_postgres, db)) = (start_kafka().await, database().await?);
    inbox::migrate(&db.pool).await?;
    sqlx::query("create table handled (turn serial, key text, number bigint)").execute(&db.pool).await?;
    let inbox = Inbox::new("check", &db.pool, &kafka.config(), ()).on(handle);
    let stop = CancellationToken::new();
    let _stop_on_return = stop.clone().drop_guard();
    tokio::spawn(async move { inbox.run(stop).await });

    publish(&db.pool, 0..EVENTS / 2).await?;
    let debezium = Side::Debezium.start(bench, &db, &kafka).await?;
    publish(&db.pool, EVENTS / 2..EVENTS).await?;
    handled_in_order(&db.pool).await?;
    println!(
        "The inbox handled {EVENTS} events from Debezium, each once and in order. Half predate its start."
    );

    // Debezium deletes no rows, so our relay now sends the very same ones.
    drop(debezium);
    let theirs = kafka.records(TOPIC).await;
    let _relay = Side::Polling.start(bench, &db, &kafka).await?;
    let mut ours =
        eventually(|| kafka.records(TOPIC), |all| all.len() >= theirs.len() + EVENTS as usize).await;
    let place = |record: &OwnedMessage| (record.partition(), record.offset());
    ours.retain(|record| !theirs.iter().any(|earlier| place(earlier) == place(record)));
    ensure!(contents(&ours)? == contents(&theirs)?, "Debezium's records differ from our relay's");
    println!("Our relay gave the same rows the same partitions, keys, content type and bytes.");
    Ok(Vec::new())
}

async fn publish(pool: &PgPool, numbers: Range<u64>) -> Result<()> {
    for number in numbers {
        let key = format!("ключ \"{}\"", number % KEYS);
        let filling = "a NUL \0, a \\, a line\nbreak and 🎧".to_owned();
        Sample::commit(pool, &[Sample { key, number, filling }]).await?;
    }
    Ok(())
}

async fn handle(tx: &mut Tx, _: &(), event: Envelope<Sample>) -> Result<()> {
    let insert = sqlx::query("insert into handled (key, number) values ($1, $2)");
    insert.bind(event.data.key).bind(event.data.number as i64).execute(&mut **tx).await?;
    Ok(())
}

async fn handled_in_order(pool: &PgPool) -> Result<()> {
    let handled =
        || sqlx::query_scalar("select number from handled order by number % $1, turn").bind(KEYS as i64);
    let all_there =
        |handled: &sqlx::Result<Vec<i64>>| handled.as_ref().is_ok_and(|all| all.len() >= EVENTS as usize);
    let handled = eventually(|| handled().fetch_all(pool), all_there).await?;
    let mut expected = Vec::from_iter(0..EVENTS as i64);
    expected.sort_by_key(|number| number % KEYS as i64);
    ensure!(handled == expected, "the inbox handled {handled:?}");
    Ok(())
}

/// A record's partition, with its key, content type and value.
type Content<'a> = (i32, [Option<&'a [u8]>; 3]);

fn contents(records: &[OwnedMessage]) -> Result<BTreeSet<Content<'_>>> {
    let content = |record| {
        let mut headers = OwnedMessage::headers(record).context("a record has no headers")?.iter();
        let content_type =
            headers.find(|header| header.key == "content-type").and_then(|header| header.value);
        Ok((record.partition(), [record.key(), content_type, record.payload()]))
    };
    records.iter().map(content).collect()
}
