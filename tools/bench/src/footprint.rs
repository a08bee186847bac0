//! What the whole stack takes of a laptop, beside what we promise: memory, CPU at rest, and the time to start.

mod builds;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use e2e::{System, User};
use futures::future::join_all;
use tokio::time::sleep;
use uuid::Uuid;

use crate::frame::{Bench, Runs};
use crate::process::{cpu_seconds, family, parent, proportional_megabytes};
use crate::report::Row;

const LISTENERS: usize = 32;
/// Each figure's name, what it is set beside, and whether that is a promise.
const FIGURES: [(&str, f64, bool); 7] = [
    ("seconds to a second start", 15.0, true),
    ("MB at rest, our processes", 200.0, true),
    ("MB at rest, with PostgreSQL and Kafka", 1024.0, true),
    ("% of a core at rest, our processes", 5.0, true),
    ("% of a core at rest, PostgreSQL and Kafka, beside our promise", 5.0, false),
    ("MB under load, our processes, beside the promise at rest", 200.0, false),
    ("MB under load, with PostgreSQL and Kafka, beside the promise at rest", 1024.0, false),
];

pub async fn run(bench: &Bench, with_builds: bool) -> Result<Vec<Row>> {
    let started = Instant::now();
    let system = System::private(&[], &[]).await;
    println!("A first start took {:.1?}, with the sample data", started.elapsed());
    let ada = system.sign_up("Ada").await;
    let track = ada.publish_track(&ada.create_artist("Ada").await).await;
    let (show, period) = (ada.create_show("Night Radio", 0).await, Duration::from_secs(bench.seconds));

    let mut all = FIGURES.map(|_| Runs::default());
    for _ in 0..bench.rounds {
        let start = restart(&system).await?;
        sleep(period).await;
        let (before, resting) = (Use::of(&system, cpu_seconds)?, Instant::now());
        sleep(period).await;
        let cpu = Use::of(&system, cpu_seconds)?.percent_since(&before, resting.elapsed());
        let rest = Use::of(&system, proportional_megabytes)?;

        let until = Instant::now() + period;
        join_all((0..LISTENERS).map(|_| listen(&ada, &track, &show, until))).await;
        let load = Use::of(&system, proportional_megabytes)?;

        eprintln!(
            "% of a core at rest: {:.1?}\nMB at rest: {:.0?}\nMB under load: {:.0?}",
            cpu.0, rest.0, load.0
        );
        let figures = [start, rest.ours(), rest.all(), cpu.ours(), cpu.servers(), load.ours(), load.all()];
        all.iter_mut().zip(figures).for_each(|(runs, figure)| runs.0.push(figure));
        system.settled().await;
    }
    drop(system);
    if with_builds {
        builds::print(&bench.folder).await?;
    }

    let row = |((name, most, is_promised), runs): ((&str, f64, bool), Runs)| {
        let row = Row::less_is_better(name, &runs, &Runs(vec![most; runs.0.len()]));
        if is_promised { row.target(1.0) } else { row }
    };
    Ok(FIGURES.into_iter().zip(all).map(row).collect())
}

/// Returns the seconds from `up` until all is ready.
async fn restart(system: &System) -> Result<f64> {
    let (_, port) = system.gateway().rsplit_once(':').context("the gateway has no port")?;
    system.pymusic(&["down"]).await;
    let started = Instant::now();
    system.pymusic(&["up", "--detach", "--base-port", port, "--rate-limit", "100000"]).await;
    Ok(started.elapsed().as_secs_f64())
}

/// Reads and writes that reach every database, and each other through Kafka.
async fn listen(user: &User, track: &str, show: &str, until: Instant) {
    let reads =
        ["/home", "/musician-svc/releases", "/payments-svc/wallet", "/notifications-svc/notifications"];
    while Instant::now() < until {
        for path in reads {
            user.get(path).await.expect(200);
        }
        user.play(Uuid::new_v4(), track).await;
        user.publish_episode(show, "Pilot").await;
    }
}

/// A figure for each named part of the stack.
struct Use(BTreeMap<String, f64>);

impl Use {
    fn of(system: &System, measure: fn(u32) -> Result<f64>) -> Result<Self> {
        let parts: BTreeMap<String, Vec<u32>> = serde_json::from_value(system.status()["processes"].take())?;
        let gateway = parts.get("gateway").and_then(|ids| ids.first()).context("the gateway is down")?;
        let mut figures = BTreeMap::from([("supervisor".to_owned(), measure(parent(*gateway)?)?)]);
        for (name, ids) in parts {
            // One of PostgreSQL's processes may end while we look.
            figures.insert(name, family(&ids)?.into_iter().filter_map(|id| measure(id).ok()).sum());
        }
        Ok(Self(figures))
    }

    fn percent_since(mut self, before: &Self, time: Duration) -> Self {
        for (seconds, earlier) in self.0.values_mut().zip(before.0.values()) {
            *seconds = 100.0 * (*seconds - earlier) / time.as_secs_f64();
        }
        self
    }

    fn all(&self) -> f64 {
        self.0.values().sum()
    }

    fn servers(&self) -> f64 {
        ["postgres", "kafka"].iter().filter_map(|name| self.0.get(*name)).sum()
    }

    fn ours(&self) -> f64 {
        self.all() - self.servers()
    }
}
