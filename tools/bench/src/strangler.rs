//! A migration on a whole stack: the backfill, the hand-over under writes, and the proxy beside the gateway.
//!
//! The first two have no peer, so they stand beside the figures that we promise.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::{Client, System, User};
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::frame::{Bench, Runs};
use crate::process::{cpu_seconds, peak_megabytes};
use crate::report::Row;

const PROMISED_ROWS_A_SECOND: f64 = 20_000.0;
const PROMISED_MILLISECONDS: f64 = 250.0;
const WRITERS: usize = 4;
const READERS: usize = 64;
const PACE: Duration = Duration::from_millis(10);

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let system = System::private(&["--legacy", "--no-demo"], &[]).await;
    let (admin, author) = (system.admin().await, system.sign_up("Ada").await);
    let lab = Lab { show: author.create_show("Archive", 0).await, system, admin, author };
    let promised = |figure, runs: &Runs| Runs(vec![figure; runs.0.len()]);
    let (mut rows, mut peaks) = (Vec::new(), Vec::new());

    let usual = PROMISED_ROWS_A_SECOND as i64 * bench.seconds as i64;
    for episodes in [usual, 10 * usual] {
        lab.fill(episodes).await?;
        let [rate] =
            bench.alternate("backfill", [episodes], async |episodes| lab.backfill(episodes).await).await?;
        let name = format!("rows a second, backfilling {episodes} episodes");
        rows.push(Row::more_is_better(&name, &rate, &promised(PROMISED_ROWS_A_SECOND, &rate)).target(1.0));
        let peak = peak_megabytes(lab.process("monolith")?)? + peak_megabytes(lab.process("podcasts")?)?;
        peaks.push(Runs(vec![peak]));
    }
    let name = "peak MB of both sides, beside a tenth of the rows";
    rows.push(Row::less_is_better(name, &peaks[1], &peaks[0]).target(0.8));

    let measure = async |phase| lab.slowest_write_during_hand_over(phase).await;
    let [out, back] = bench.alternate("slowest write in ms", ["service", "legacy"], measure).await?;
    for (name, slowest) in [("ms of the slowest write, handing over", out), ("the same, handing back", back)]
    {
        let limit = promised(PROMISED_MILLISECONDS, &slowest);
        rows.push(Row::less_is_better(name, &slowest, &limit).target(1.0));
    }

    lab.set("service").await?;
    // For ten seconds after a change, the strangler looks the phase up for each request.
    sleep(Duration::from_secs(10)).await;
    let measure = async |proxy| lab.reads_per_cpu_second(proxy, bench.seconds).await;
    let [strangler, gateway] = bench.alternate("proxy", ["strangler", "gateway"], measure).await?;
    let name = "requests per CPU-second, beside the gateway";
    rows.push(Row::more_is_better(name, &strangler, &gateway).target(1.0));
    Ok(rows)
}

struct Lab {
    system: System,
    admin: Client,
    author: User,
    show: String,
}

impl Lab {
    /// Gives the monolith this many episodes of about 500 bytes, all older than the change feed.
    async fn fill(&self, episodes: i64) -> Result<()> {
        let mut tx = self.system.database("monolith").begin().await?;
        sqlx::raw_sql("truncate legacy.podcast_item; alter table legacy.podcast_item disable trigger user")
            .execute(&mut *tx)
            .await?;
        let insert = sqlx::query(
            "insert into legacy.podcast_item (id, podcast_id, feed_guid, name, notes, access, aired_at, length_ms, file)
             select lpad(to_hex(n), 32, '0')::uuid, $1::uuid, md5(n::text), 'Episode ' || n, repeat(md5(n::text), 10),
                    'free', now() - n * interval '1 minute', 1800000, 'https://audio.example.test/' || n
             from generate_series(1, $2) n",
        );
        insert.bind(&self.show).bind(episodes).execute(&mut *tx).await?;
        sqlx::raw_sql("alter table legacy.podcast_item enable trigger user; analyze")
            .execute(&mut *tx)
            .await?;
        Ok(tx.commit().await?)
    }

    /// Rows a second, from the first page on. The idle follower takes up to a second to notice the request.
    async fn backfill(&self, episodes: i64) -> Result<f64> {
        let copy = self.system.database("podcasts");
        sqlx::raw_sql("truncate episodes cascade").execute(&copy).await?;
        self.admin.post("/admin/strangler/podcasts/backfill", json!(null)).await.expect(200);
        let progress = || {
            sqlx::query_scalar::<_, Option<i64>>("select (backfill->>'copied')::bigint from handover_slices")
        };
        let mut first = None;
        while let Some(copied) = progress().fetch_one(&copy).await? {
            first = first.or((copied > 0).then(|| (copied, Instant::now())));
            sleep(PACE).await;
        }
        let (already, started) = first.context("the backfill ended before it was seen")?;
        let rate = (episodes - already) as f64 / started.elapsed().as_secs_f64();
        let stored: i64 = sqlx::query_scalar("select count(*) from episodes").fetch_one(&copy).await?;
        ensure!(stored == episodes, "{stored} of {episodes} episodes were copied");
        Ok(rate)
    }

    /// As a client sees it, through the gateway. The comparison that comes first counts too.
    async fn slowest_write_during_hand_over(&self, phase: &str) -> Result<f64> {
        let stop = CancellationToken::new();
        let write = async |_| {
            let episodes = format!("/shows/{}/episodes", self.author.create_show("Busy", 0).await);
            let mut slowest = Duration::ZERO;
            while !stop.is_cancelled() {
                let started = Instant::now();
                let reply = self.author.post(&episodes, json!({ "title": "Another" })).once().await;
                ensure!(reply.status == 201, "a write got {reply:?}");
                slowest = slowest.max(started.elapsed());
                sleep(PACE).await;
            }
            Ok(slowest.as_secs_f64() * 1000.0)
        };
        let hand_over = async {
            let _stop_the_writers = stop.drop_guard_ref();
            self.set(phase).await
        };
        let (slowest, ()) = tokio::try_join!(try_join_all((0..WRITERS).map(write)), hand_over)?;
        Ok(Runs(slowest).percentile(100))
    }

    async fn set(&self, phase: &str) -> Result<()> {
        let reply = self.admin.put("/admin/strangler/podcasts").json(json!({ "phase": phase })).await;
        ensure!(reply.status == 200, "the hand-over got {reply:?}");
        eprintln!("the coordinator held the writes for {} ms", reply.json()["writes_held_ms"]);
        Ok(())
    }

    /// Each read passes through both proxies, and one of them is measured.
    async fn reads_per_cpu_second(&self, proxy: &str, seconds: u64) -> Result<f64> {
        let (process, path) = (self.process(proxy)?, format!("/podcasts-svc/shows/{}", self.show));
        let (before, end) = (cpu_seconds(process)?, Instant::now() + Duration::from_secs(seconds));
        let read = async |_| {
            let mut reads = 0.0;
            while Instant::now() < end {
                let reply = self.author.get(&path).once().await;
                ensure!(reply.status == 200, "a read got {reply:?}");
                reads += 1.0;
            }
            Ok(reads)
        };
        let reads: f64 = try_join_all((0..READERS).map(read)).await?.iter().sum();
        Ok(reads / (cpu_seconds(process)? - before))
    }

    fn process(&self, name: &str) -> Result<u32> {
        Ok(serde_json::from_value(self.system.about["processes"][name][0].clone())?)
    }
}
