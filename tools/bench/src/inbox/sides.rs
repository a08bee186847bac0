//! The ways to work off the backlog. Each run has a fresh database, and its effects are checked.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use events::Envelope;
use futures::future::try_join_all;
use inbox::Inbox;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use testkit::{Database, Kafka};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::ticks::{self, PARTITIONS, Tick};
use crate::frame::Bench;
use crate::pgbench;

const BATCH_SQL: &str = include_str!("../../inbox/batch.sql");
const EVENTS_IN_BATCH_SQL: f64 = 250.0;
const LOOK_EVERY: Duration = Duration::from_millis(20);
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Plain,
    SetBased,
    TransactionEach,
    BareSql,
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub bench: &'a Bench,
    pub kafka: &'a Kafka,
    pub events: i64,
    pub failing: bool,
}

/// Events a second.
pub async fn measure<const KEYS: i64>(load: Load<'_>, side: Side) -> Result<f64> {
    let db = Database::new().await;
    // As in the services, a busy connection is not pinged before each use.
    let pool = PgPoolOptions::new().test_before_acquire(false).connect(&db.url).await?;
    inbox::migrate(&pool).await?;
    let tables = "create table effects (id bigserial primary key, key bigint, number bigint); create sequence event_ids;
                  insert into inbox_positions select 'bench', 'bench', generate_series(0, 63), gen_random_uuid(), 0";
    sqlx::raw_sql(tables).execute(&pool).await?;

    let inbox = Inbox::new(&Uuid::new_v4().to_string(), &pool, &load.kafka.config(), load.failing);
    // With no retries and no waiting, each event is tried once, as the peer does.
    let inbox = if load.failing { inbox.independent().retry_after(&[]) } else { inbox };
    let lanes = PARTITIONS.min(KEYS as usize);
    match side {
        Side::Plain => drain(load, &pool, inbox.on(ticks::one::<KEYS>)).await,
        Side::SetBased => drain(load, &pool, inbox.on_batch(ticks::all::<KEYS>)).await,
        Side::TransactionEach => {
            let handled = try_join_all((0..lanes).map(|_| transaction_each::<KEYS>(load, &pool))).await?;
            Ok(handled.iter().sum::<i64>() as f64 / load.bench.seconds as f64)
        }
        Side::BareSql => {
            let batches = pgbench::rate(&db.url, &load.bench.folder, BATCH_SQL, lanes, load.bench.seconds);
            Ok(batches.await? * EVENTS_IN_BATCH_SQL)
        }
    }
}

/// The clock starts at the first effect, which leaves out joining the group.
async fn drain(load: Load<'_>, pool: &PgPool, inbox: Inbox<bool>) -> Result<f64> {
    let expected = (0..load.events).filter(|number| !(load.failing && ticks::fails(*number))).count() as i64;
    let stop = CancellationToken::new();
    let token = stop.clone();
    let running = tokio::spawn(async move { inbox.run(token).await });

    let before = timeout(GIVE_UP_AFTER, effects_reach(pool, 1)).await??;
    let started = Instant::now();
    timeout(GIVE_UP_AFTER, effects_reach(pool, expected)).await??;
    let rate = (expected - before) as f64 / started.elapsed().as_secs_f64();
    stop.cancel();
    running.await?;

    let (effects, out_of_order): (i64, i64) = sqlx::query_as(
        "select count(*), count(*) filter (where number <= previous)
         from (select number, lag(number) over (partition by key order by id) as previous from effects) as ordered",
    )
    .fetch_one(pool)
    .await?;
    ensure!(
        (effects, out_of_order) == (expected, 0),
        "{effects} of {expected} effects, {out_of_order} out of order"
    );
    Ok(rate)
}

async fn effects_reach(pool: &PgPool, wanted: i64) -> Result<i64> {
    loop {
        // Counting takes time from the work, so it waits until enough ids have been given out.
        let count = "select case when (select max(id) from effects) >= $1 then (select count(*) from effects) else 0 end";
        let (count, asked) = (sqlx::query_scalar(count).bind(wanted), Instant::now());
        let count: i64 = count.fetch_one(pool).await?;
        if count >= wanted {
            return Ok(count);
        }
        sleep(LOOK_EVERY.max(asked.elapsed() * 10)).await;
    }
}

/// The usual inbox, for one partition. Returns how many events it handled in the time of a run.
async fn transaction_each<const KEYS: i64>(load: Load<'_>, pool: &PgPool) -> Result<i64> {
    let (started, mut number, mut handled) = (Instant::now(), 0, 0);
    while started.elapsed().as_secs() < load.bench.seconds {
        number += 1;
        let record = serde_json::to_vec(&Envelope::new("/bench", &Tick::<KEYS> { number }))?;
        let event: Envelope<Tick<KEYS>> = serde_json::from_slice(&record)?;

        let mut tx = pool.begin().await?;
        sqlx::query(
            "insert into inbox (consumer, source, event_id) values ('bench', $1, $2) on conflict do nothing",
        )
        .bind(&event.source)
        .bind(&event.id)
        .execute(&mut *tx)
        .await?;
        match ticks::one(&mut tx, &load.failing, event).await {
            Ok(()) => handled += tx.commit().await.map(|()| 1)?,
            Err(_) if load.failing && ticks::fails(number) => tx.rollback().await?,
            Err(error) => return Err(error),
        }
    }
    Ok(handled)
}
