//! The two cases where one call concerns many people. Each is timed until its work is done.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::id;
use futures::future::join_all;
use serde_json::json;
use sqlx::PgPool;
use tokio::time::sleep;
use uuid::Uuid;

use super::site::{Site, id_of};

pub const BUYERS: usize = 100;
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A run that takes longer than this has gone wrong.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Every order takes a copy of one limited edition, and pays one artist.
pub async fn sell_to_all(site: &Site) -> Result<f64> {
    let tracks = [json!({ "title": "Wax", "duration_seconds": 180 })];
    let release = json!({ "title": "Wax", "price": 100, "copies": BUYERS, "tracks": tracks });
    let publish = site.people[1].post(&format!("/musician-svc/artists/{}/releases", id_of(2)), release);
    let order = json!({ "release_id": id(&publish.await.expect(201)) });
    site.system.settled().await;

    let started = Instant::now();
    let placed = site.people.iter().map(async |buyer| {
        let call = buyer.post("/musician-svc/orders", order.clone()).key(&Uuid::new_v4().to_string());
        id(&call.once().await.expect(202))
    });
    let done = "select bool_and(status = 'completed') from orders where id = any($1::text[]::uuid[])";
    milliseconds_until(&site.system.database("musician"), done, &join_all(placed).await, started).await
}

pub async fn tell_all(site: &Site) -> Result<f64> {
    site.system.settled().await;
    let (db, started) = (site.system.database("notifications"), Instant::now());
    let path = format!("/podcasts-svc/shows/{}/episodes", id_of(1));
    let episode = id(&site.people[0].post(&path, json!({ "title": "Pilot" })).await.expect(201));

    // Followers are told in the order of their ids.
    let last_is_told = "select exists (
        select from notifications where user_id = ($1::text[])[1]::uuid and subject_id = $1[2]::uuid)";
    let ids = [id_of(site.followers as usize), episode];
    let milliseconds = milliseconds_until(&db, last_is_told, &ids, started).await?;

    let count = sqlx::query_scalar("select count(*) from notifications where subject_id = $1::uuid");
    let told: i64 = count.bind(&ids[1]).fetch_one(&db).await?;
    ensure!(told == i64::from(site.followers), "{told} of {} followers were told", site.followers);
    Ok(milliseconds)
}

async fn milliseconds_until(
    db: &PgPool,
    done: &'static str,
    ids: &[String],
    started: Instant,
) -> Result<f64> {
    while !sqlx::query_scalar::<_, bool>(done).bind(ids).fetch_one(db).await? {
        ensure!(started.elapsed() < TIMEOUT, "this never came true: {done}");
        sleep(LOOK_EVERY).await;
    }
    Ok(started.elapsed().as_secs_f64() * 1000.0)
}
