//! Both relays beside Debezium's outbox router, and beside a producer that reads no database.
//!
//! One side runs at a time, as a process of its own, on a fresh database and the same broker.

mod load;
mod samples;
mod sides;

use std::collections::HashMap;

use anyhow::Result;
use testkit::Kafka;

use self::Sending::{BareProducer, Relay};
pub use self::samples::{Sample, TOPIC, start_kafka};
pub use self::sides::{Side, database, relay};
use crate::frame::{Bench, Runs};
use crate::process::peak_megabytes;
use crate::report::Row;

/// The backlog grows with `--seconds`, and is 500,000 events by default.
const BACKLOG_PER_SECOND: u64 = 100_000;

#[derive(Clone, Copy, Debug)]
enum Sending {
    Relay(Side),
    BareProducer,
}

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let kafka = start_kafka().await;
    let backlog = BACKLOG_PER_SECOND * bench.seconds;
    let (mut p99, mut memory) = (HashMap::<_, Runs>::new(), HashMap::<_, Runs>::new());
    let mut bare_p99 = Runs::default();

    let sides = [Relay(Side::Polling), Relay(Side::Cdc), Relay(Side::Debezium), BareProducer];
    let measure = async |side| {
        let Relay(side) = side else {
            bare_p99.0.push(load::bare_latencies(&kafka, bench.seconds).await?.percentile(99));
            return load::bare_drain(&kafka, backlog).await;
        };
        let (rate, milliseconds, megabytes) = measure(bench, &kafka, side, backlog).await?;
        p99.entry(side).or_default().0.push(milliseconds);
        memory.entry(side).or_default().0.push(megabytes);
        Ok(rate)
    };
    let [polling, cdc, debezium, bare] = bench.alternate("events a second", sides, measure).await?;

    let mut rows = Vec::new();
    for (name, side, rate) in [("polling", Side::Polling, polling), ("CDC", Side::Cdc, cdc)] {
        let lower = |what, runs: &HashMap<_, _>| {
            let name = format!("{name}: {what}, beside Debezium");
            Row::less_is_better(&name, &runs[&side], &runs[&Side::Debezium])
        };
        rows.extend([
            Row::more_is_better(&format!("{name}: events a second, beside Debezium"), &rate, &debezium)
                .target(2.0),
            Row::more_is_better(&format!("{name}: events a second, beside a bare producer"), &rate, &bare),
            lower("commit to consumer, p99 in ms", &p99).target(2.0),
            Row::less_is_better(&format!("{name}: the same, beside a bare producer"), &p99[&side], &bare_p99),
            lower("peak MB", &memory).target(10.0),
        ]);
    }
    Ok(rows)
}

/// Events a second, the p99 in milliseconds, and the peak memory in megabytes.
async fn measure(bench: &Bench, kafka: &Kafka, side: Side, backlog: u64) -> Result<(f64, f64, f64)> {
    let (_postgres, db) = database().await?;
    let running = side.start(bench, &db, kafka).await?;
    // The first is not measured: it lets the JVMs compile what they need.
    load::drain(&db.pool, kafka, backlog / 2).await?;
    let rate = load::drain(&db.pool, kafka, backlog).await?;
    // Or the writing of the backlog's pages would land in the time that is measured next.
    sqlx::query("vacuum outbox").execute(&db.pool).await?;
    sqlx::query("checkpoint").execute(&db.pool).await?;
    let latencies = load::latencies(&db.pool, kafka, bench.seconds).await?;
    let (p50, p99) = (latencies.percentile(50), latencies.percentile(99));
    eprintln!("commit to consumer: {side:?} p50 {p50:.1} ms, p99 {p99:.1} ms");
    Ok((rate, p99, peak_megabytes(running.id())?))
}
