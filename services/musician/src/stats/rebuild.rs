//! Rebuilds the statistics from the topics while reads go on: a new consumer fills a new generation, then they swap.
//!
//! A rebuild is a row, and each stage is one statement that is safe to repeat. So any replica can run the next
//! stage, also after a crash.

use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use chrono::{DateTime, Utc};
use contracts::operations::Rebuild;
use contracts::topics::{ORDERS, PLAYS};
use inbox::Lag;
use runtime::{Error, Json, Result};
use sqlx::PgPool;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{error, info};
use worker::Worker;

use super::projection::Generation;
use crate::App;

/// How often each replica looks for a rebuild to finish, or a retired generation to clear.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// Comparing two generations reads an id for each event there has been, and may take up to an hour.
const CHECK_DEADLINE: Duration = Duration::from_mins(65);
/// At the swap, the new generation has every event that is older than this.
const CAUGHT_UP_WITHIN: Duration = Duration::from_secs(1);
/// How long a retired generation is kept. By then every replica has stopped its consumer, which would otherwise
/// write the deleted rows again.
const CLEAR_AFTER: Duration = Duration::from_secs(10);

pub fn routes() -> Router<App> {
    Router::new().route("/stats/rebuild", get(progress).post(start))
}

/// A request while a rebuild is running joins that one.
async fn start(State(app): State<App>) -> Result<Json<Rebuild>> {
    // A new consumer name starts at the topics' first events, and the inbox takes none of them for a duplicate.
    let consumer = format!("musician-stats.{}", Utc::now().timestamp_millis());
    let lag = lag(&app, &consumer).await.map_err(|error| Error::Unavailable(format!("{error:#}")))?;
    if let Some(trimmed) = lag.iter().find(|lag| lag.trimmed) {
        return Err(Error::Conflict(format!(
            "Kafka has deleted the oldest events of {}, so a rebuild would count too little.",
            trimmed.topic
        )));
    }
    let insert = sqlx::query("insert into stats_generations (consumer) values ($1) on conflict do nothing");
    insert.bind(consumer).execute(&app.db).await?;
    progress(State(app)).await
}

async fn progress(State(app): State<App>) -> Result<Json<Rebuild>> {
    let (live, filling, dead_letters) = sqlx::query_as(
        "select max(number) filter (where live_at is not null), max(number) filter (where live_at is null),
                count(dead_letter.id) filter (where live_at is null)
         from stats_generations left join inbox_dead_letters as dead_letter using (consumer)
         where retired_at is null",
    )
    .fetch_one(&app.db)
    .await?;
    Ok(Json(Rebuild { live, filling, dead_letters }))
}

pub async fn run(app: App, stop: CancellationToken) {
    let worker = Worker::new("rebuild-stats", CHECK_DEADLINE).every(CHECK_EVERY);
    stop.run_until_cancelled(worker.run(stop.clone(), || swap_or_clear(app.clone()))).await;
}

/// Makes a generation live once it has caught up, and deletes those that were retired a while ago.
async fn swap_or_clear(app: App) -> anyhow::Result<()> {
    let due: Vec<(i32, String, bool)> = sqlx::query_as(
        "select number, consumer, retired_at is not null from stats_generations
         where coalesce(live_at, retired_at) is null or retired_at < now() - $1 order by number",
    )
    .bind(CLEAR_AFTER)
    .fetch_all(&app.db)
    .await?;
    for (number, consumer, retired) in due {
        let generation = Generation { number, consumer };
        if retired {
            clear(&app.db, &generation).await?;
        } else {
            swap_if_caught_up(&app, &generation).await?;
        }
    }
    Ok(())
}

/// On a busy topic the lag is never zero. So "caught up" means having read all that the topics held a second ago.
async fn swap_if_caught_up(app: &App, new: &Generation) -> anyhow::Result<()> {
    let moment: DateTime<Utc> = sqlx::query_scalar("select now()").fetch_one(&app.db).await?;
    let earlier = lag(app, &new.consumer).await?;
    sleep(CAUGHT_UP_WITHIN).await;
    let now = lag(app, &new.consumer).await?;
    let has_caught_up = now.iter().zip(&earlier).all(|(now, earlier)| now.has_caught_up_with(earlier));
    if now.iter().any(|lag| lag.trimmed) || has_caught_up && lacks_events(&app.db, new, moment).await? {
        abandon(&app.db, new).await?;
    } else if has_caught_up {
        swap(&app.db, new).await?;
    }
    Ok(())
}

/// Whether Kafka has lost events, as when a topic was deleted and created again. The sign is an event that the live
/// generation had counted by `moment`, and the new one has not seen. Comparing totals would not do: a rebuild is
/// meant to change wrong totals.
///
/// If the inbox prunes old ids, those events cannot be checked. So the new generation must also go back to the
/// same first day as the live one.
async fn lacks_events(db: &PgPool, new: &Generation, moment: DateTime<Utc>) -> sqlx::Result<bool> {
    let mut tx = db.begin().await?;
    // The query reads the id of every event that was ever counted, so it can be slow.
    sqlx::query("set local statement_timeout = '1h'").execute(&mut *tx).await?;
    sqlx::query_scalar(
        "select exists (select from inbox as counted
                        where consumer = live.consumer and state = 'done' and changed_at < $3
                          and not exists (select from inbox as met
                                          where (met.event_id, met.consumer, met.source)
                                              = (counted.event_id, $2, counted.source)))
             or exists (select from stats_by_day
                        where generation = live.number and day < ($3 at time zone 'UTC')::date - 1
                          and day < (select coalesce(min(day), 'infinity') from stats_by_day where generation = $1)
                          and not exists (select from inbox_lines where consumer = $2))
         from stats_generations as live where live_at is not null and retired_at is null",
    )
    .bind(new.number)
    .bind(&new.consumer)
    .bind(moment)
    .fetch_one(&mut *tx)
    .await
}

/// Makes `new` live and retires the older generations. It does nothing while the new consumer has a parked event
/// or a dead letter, because such an event has been read but not counted.
async fn swap(db: &PgPool, new: &Generation) -> sqlx::Result<()> {
    let retired = sqlx::query(
        "with promoted as (
             update stats_generations set live_at = now()
             where number = $1 and live_at is null and retired_at is null
               and not exists (select from inbox_lines where consumer = $2)
             returning number)
         update stats_generations set retired_at = now()
         where number < (select number from promoted) and retired_at is null",
    )
    .bind(new.number)
    .bind(&new.consumer)
    .execute(db)
    .await?;
    if retired.rows_affected() > 0 {
        info!(generation = new.number, "the rebuilt statistics are live");
    }
    Ok(())
}

async fn abandon(db: &PgPool, new: &Generation) -> sqlx::Result<()> {
    error!(generation = new.number, "a rebuild is abandoned, because Kafka no longer has every event");
    let retire =
        sqlx::query("update stats_generations set retired_at = now() where number = $1 and live_at is null");
    retire.bind(new.number).execute(db).await.map(drop)
}

/// Deletes a retired generation. Its own row goes last, so after a crash the next round finds it and goes on.
async fn clear(db: &PgPool, old: &Generation) -> sqlx::Result<()> {
    inbox::forget(db, &old.consumer).await?;
    for delete in [
        "delete from stats_by_day where generation = $1",
        "delete from stats_by_track where generation = $1",
        "delete from stats_generations where number = $1",
    ] {
        sqlx::query(delete).bind(old.number).execute(db).await?;
    }
    Ok(())
}

async fn lag(app: &App, consumer: &str) -> anyhow::Result<Vec<Lag>> {
    inbox::lag(&app.kafka, consumer, &[ORDERS, PLAYS]).await.context("Kafka is unavailable")
}
