//! The measurements: a backlog, a steady flow, and what the broker takes from a bare producer.

use std::future::ready;
use std::time::{Duration, Instant};

use anyhow::Result;
use events::Envelope;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use sqlx::PgPool;
use testkit::Kafka;
use tokio::task::{JoinSet, block_in_place, spawn_blocking};

use super::samples::{SOURCE, Sample, TIMEOUT, TOPIC, Watcher};
use crate::frame::Runs;

type BareProducer = ThreadedProducer<DefaultProducerContext>;

const KEYS: u64 = 1000;
const STEADY_PER_SECOND: u64 = 1000;

/// Events a second. The backlog appears with one commit, so the relay is running and warm when the clock starts.
pub async fn drain(pool: &PgPool, kafka: &Kafka, events: u64) -> Result<f64> {
    let watcher = Watcher::new(kafka)?;
    let committed = Sample::commit(pool, &Vec::from_iter(backlog(events))).await?;
    block_in_place(|| rate(&watcher, events, committed))
}

/// The relays' ceiling: the same records, ready in memory, from a producer with the same guarantees.
pub async fn bare_drain(kafka: &Kafka, events: u64) -> Result<f64> {
    let records: Vec<_> = backlog(events).map(seal).collect::<Result<_>>()?;
    let producer = bare_producer(kafka, "5")?;
    let send = |records: &[(String, String)]| {
        records.iter().try_for_each(|record| produce(&producer, record))?;
        anyhow::Ok(producer.flush(TIMEOUT)?)
    };
    block_in_place(|| {
        send(&records[..records.len() / 2])?;
        let (watcher, started) = (Watcher::new(kafka)?, Instant::now());
        send(&records)?;
        rate(&watcher, events, started)
    })
}

/// Milliseconds from each commit to the consumer.
pub async fn latencies(pool: &PgPool, kafka: &Kafka, seconds: u64) -> Result<Runs> {
    let commit = |event| {
        let pool = pool.clone();
        async move { Sample::commit(&pool, &[event]).await }
    };
    steady_flow(kafka, seconds, commit).await
}

/// The relays' floor: milliseconds from a bare producer to the consumer.
pub async fn bare_latencies(kafka: &Kafka, seconds: u64) -> Result<Runs> {
    let producer = bare_producer(kafka, "0")?;
    let send =
        |event| ready(seal(event).and_then(|record| produce(&producer, &record)).map(|()| Instant::now()));
    steady_flow(kafka, seconds, send).await
}

/// `publish` says when its event was out of its hands. Each starts on time, however late the earlier ones are.
async fn steady_flow<F>(kafka: &Kafka, seconds: u64, publish: impl Fn(Sample) -> F) -> Result<Runs>
where
    F: Future<Output = Result<Instant>> + Send + 'static,
{
    // The flow runs twice as long, and its first half is a warm-up.
    let (warm_up, events) = (STEADY_PER_SECOND * seconds, 2 * STEADY_PER_SECOND * seconds);
    let watcher = Watcher::new(kafka)?;
    let arrivals = spawn_blocking(move || watcher.read(events));
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / STEADY_PER_SECOND as u32);
    let mut commits = JoinSet::new();
    for number in 0..events {
        ticks.tick().await;
        // These transactions race, so each has a key of its own.
        let published = publish(Sample::new(number, events));
        commits.spawn(async move { (number, published.await) });
    }
    let (commits, arrivals) = (commits.join_all().await, arrivals.await??);
    let waited = |(number, committed): (u64, Result<Instant>)| {
        Ok(arrivals[number as usize].saturating_duration_since(committed?).as_secs_f64() * 1000.0)
    };
    let measured = commits.into_iter().filter(|(number, _)| *number >= warm_up);
    Ok(Runs(measured.map(waited).collect::<Result<_>>()?))
}

fn bare_producer(kafka: &Kafka, linger_ms: &str) -> Result<BareProducer> {
    let mut settings = events::kafka::producer_settings(&kafka.config());
    settings.set("compression.type", "lz4").set("queue.buffering.max.messages", "0");
    Ok(settings.set("linger.ms", linger_ms).create()?)
}

fn seal(event: Sample) -> Result<(String, String)> {
    Ok((serde_json::to_string(&Envelope::new(SOURCE, &event))?, event.key))
}

fn produce(producer: &BareProducer, (payload, key): &(String, String)) -> Result<()> {
    let record = BaseRecord::to(TOPIC).key(key).payload(payload).headers(events::kafka::headers());
    Ok(producer.send(record).map_err(|(error, _)| error)?)
}

fn backlog(events: u64) -> impl Iterator<Item = Sample> {
    (0..events).map(|number| Sample::new(number, KEYS))
}

fn rate(watcher: &Watcher, events: u64, started: Instant) -> Result<f64> {
    let took = watcher.wait_for(events)? - started;
    watcher.read(events)?;
    Ok(events as f64 / took.as_secs_f64())
}
