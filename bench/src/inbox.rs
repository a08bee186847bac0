//! The inbox working off a backlog, beside a transaction for each event and beside the bare SQL.
//!
//! Only the inbox reads from Kafka. Its peers are given their events for free, and use as many connections.

mod sides;
mod ticks;

use anyhow::Result;
use testkit::Kafka;

use self::sides::Side::{BareSql, Plain, SetBased, TransactionEach};
use self::sides::{Load, Side, measure};
use self::ticks::{HOT, SPREAD};
use crate::frame::Bench;
use crate::report::Row;

/// The backlog grows with `--seconds`: about what a plain handler works off in that time.
const EVENTS_A_SECOND: u64 = 20_000;

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (kafka, events) = (Kafka::private().await, (EVENTS_A_SECOND * bench.seconds) as i64);
    ticks::publish::<SPREAD>(&kafka, events).await?;
    ticks::publish::<HOT>(&kafka, events).await?;
    let usual = Load { bench, kafka: &kafka, events, failing: false };
    // The broker's code is slow until Java has compiled it.
    measure::<SPREAD>(usual, SetBased).await?;

    const SIDES: [Side; 4] = [Plain, TransactionEach, SetBased, BareSql];
    let [plain, each, sets, bare] =
        bench.alternate("usual", SIDES, async |side| measure::<SPREAD>(usual, side).await).await?;
    let [hot_plain, hot_each, hot_sets, hot_bare] =
        bench.alternate("one hot key", SIDES, async |side| measure::<HOT>(usual, side).await).await?;
    let failing = async |side| measure::<SPREAD>(Load { failing: true, ..usual }, side).await;
    let [failing_plain, failing_each] =
        bench.alternate("1% failing", [Plain, TransactionEach], failing).await?;

    let beside_each = |what, ours, peer| {
        Row::more_is_better(
            &format!("events a second, plain handler, {what}, beside a transaction each"),
            ours,
            peer,
        )
    };
    let beside_bare = |what, ours, peer| {
        Row::more_is_better(
            &format!("events a second, set-based handler, {what}, beside pgbench"),
            ours,
            peer,
        )
    };
    Ok(vec![
        beside_each("usual", &plain, &each).target(5.0),
        beside_bare("usual", &sets, &bare).target(0.6),
        beside_each("one hot key", &hot_plain, &hot_each),
        beside_bare("one hot key", &hot_sets, &hot_bare),
        beside_each("1% failing", &failing_plain, &failing_each),
    ])
}
