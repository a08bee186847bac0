//! The benchmark's events, and what handling one means: a row is inserted.

use std::ops::Range;

use anyhow::{Result, ensure};
use events::{Envelope, Event};
use futures::future::try_join_all;
use inbox::Tx;
use rdkafka::producer::FutureProducer;
use serde::{Deserialize, Serialize};
use testkit::Kafka;

/// How many keys the events have.
pub const SPREAD: i64 = 10_000;
pub const HOT: i64 = 1;

pub const PARTITIONS: usize = 4;

/// Fewer than the producer's queue holds.
const SENT_AT_ONCE: i64 = 10_000;

#[derive(Serialize, Deserialize)]
pub struct Tick<const KEYS: i64> {
    pub number: i64,
}

impl<const KEYS: i64> Event for Tick<KEYS> {
    const TYPE: &str = "bench.tick.v1";
    const TOPIC: &str = if KEYS == HOT { "hot" } else { "spread" };

    fn key(&self) -> String {
        (self.number % KEYS).to_string()
    }
}

pub async fn publish<const KEYS: i64>(kafka: &Kafka, numbers: Range<i64>) -> Result<()> {
    if numbers.start == 0 {
        kafka.create_topic(Tick::<KEYS>::TOPIC, PARTITIONS as i32).await;
    }
    let producer: FutureProducer = events::kafka::producer_settings(&kafka.config()).create()?;
    for first in numbers.clone().step_by(SENT_AT_ONCE as usize) {
        let mut deliveries = Vec::new();
        for number in first..numbers.end.min(first + SENT_AT_ONCE) {
            let tick = Tick::<KEYS> { number };
            let (key, envelope) = (tick.key(), serde_json::to_vec(&Envelope::new("/bench", &tick))?);
            let record = events::kafka::record(Tick::<KEYS>::TOPIC, &key, &envelope);
            deliveries.push(producer.send_result(record).map_err(|(error, _)| error)?);
        }
        ensure!(try_join_all(deliveries).await?.iter().all(Result::is_ok), "Kafka refused an event");
    }
    Ok(())
}

/// One event in a hundred. The prime spreads them over all keys.
pub fn fails(number: i64) -> bool {
    number % 101 == 0
}

pub async fn one<const KEYS: i64>(tx: &mut Tx, failing: &bool, event: Envelope<Tick<KEYS>>) -> Result<()> {
    let number = event.data.number;
    ensure!(!(*failing && fails(number)), "tick {number} fails");
    let effect = sqlx::query("insert into effects (key, number) values ($1, $2)");
    effect.bind(number % KEYS).bind(number).execute(&mut **tx).await?;
    Ok(())
}

pub async fn all<const KEYS: i64>(tx: &mut Tx, _: &bool, events: &[Envelope<Tick<KEYS>>]) -> Result<()> {
    let numbers: Vec<i64> = events.iter().map(|event| event.data.number).collect();
    let effects =
        sqlx::query("insert into effects (key, number) select n % $1, n from unnest($2::bigint[]) as n");
    effects.bind(KEYS).bind(numbers).execute(&mut **tx).await?;
    Ok(())
}
