//! The inbox working off a backlog, beside a transaction for each event and beside the bare SQL.
//!
//! Only the inbox reads from Kafka. Its peers are given their events for free, and use as many connections.

mod sides;
mod ticks;

use std::ops::Range;

use anyhow::Result;
use testkit::Kafka;

use self::sides::Side::{BareSql, Plain, SetBased, TransactionEach};
use self::sides::{Load, Side, measure};
use self::ticks::{HOT, SPREAD};
use crate::frame::{Bench, Runs};
use crate::report::Row;

/// A backlog is about what its handler works off in `--seconds`, so that it runs for as long as its peer.
const PLAIN_A_SECOND: i64 = 20_000;
const SET_BASED_A_SECOND: i64 = 100_000;

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let kafka = Kafka::private().await;
    let publish = async |numbers: Range<i64>| {
        ticks::publish::<SPREAD>(&kafka, numbers.clone()).await?;
        ticks::publish::<HOT>(&kafka, numbers).await
    };

    let few = Load { bench, kafka: &kafka, events: PLAIN_A_SECOND * bench.seconds as i64, failing: false };
    publish(0..few.events).await?;
    // The broker's code is slow until Java has compiled it.
    measure::<SPREAD>(few, SetBased).await?;
    let [plain, each] = compare::<SPREAD>("usual", few, [Plain, TransactionEach]).await?;
    let [hot_plain, hot_each] = compare::<HOT>("one hot key", few, [Plain, TransactionEach]).await?;
    let [failing_plain, failing_each] =
        compare::<SPREAD>("1% failing", Load { failing: true, ..few }, [Plain, TransactionEach]).await?;

    let many = Load { events: SET_BASED_A_SECOND * bench.seconds as i64, ..few };
    publish(few.events..many.events).await?;
    let [sets, bare] = compare::<SPREAD>("usual", many, [SetBased, BareSql]).await?;
    let [hot_sets, hot_bare] = compare::<HOT>("one hot key", many, [SetBased, BareSql]).await?;

    let beside_each = |what, ours, peer| {
        let name = format!("events a second, plain handler, {what}, beside a transaction each");
        Row::more_is_better(&name, ours, peer)
    };
    let beside_bare = |what, ours, peer| {
        let name = format!("events a second, set-based handler, {what}, beside pgbench");
        Row::more_is_better(&name, ours, peer)
    };
    Ok(vec![
        beside_each("usual", &plain, &each).target(5.0),
        beside_bare("usual", &sets, &bare).target(0.6),
        beside_each("one hot key", &hot_plain, &hot_each),
        beside_bare("one hot key", &hot_sets, &hot_bare),
        beside_each("1% failing", &failing_plain, &failing_each),
    ])
}

async fn compare<const KEYS: i64>(what: &str, load: Load<'_>, sides: [Side; 2]) -> Result<[Runs; 2]> {
    load.bench.alternate(what, sides, async |side| measure::<KEYS>(load, side).await).await
}
