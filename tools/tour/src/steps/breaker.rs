//! The home page's breaker opens while podcasts hangs, tries it again, and closes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::replicas;
use crate::call::{Reply, WAIT_TIMEOUT, list};
use crate::{Tour, print};

/// How long the monolith waits for podcasts. A quicker reply did not wait.
const PODCASTS_TIMEOUT: Duration = Duration::from_millis(500);
const DELAY_MS: u16 = 2000;

pub async fn show(tour: &Tour) -> Result<()> {
    print::say("Closed: the monolith asks podcasts for the home page's episodes.");
    watch_episodes(tour).await?;

    print::say("Podcasts hangs, which is worse than a crash. Each page now waits for it, then goes without.");
    let freezes = tour.controls("podcasts");
    if freezes {
        tour.control("pause", "podcasts").await?;
    } else {
        tour.switch_on("podcasts", "delay_ms", json!(DELAY_MS)).await?;
    }
    load_until_nobody_waits(tour).await?;

    print::say("Open: after five failures the monolith has stopped asking, and the music comes at once.");
    // With no traffic the breaker is open for 2 s and then stays half-open, so a slow poll could miss "open".
    // Failing probes keep opening it again.
    tour.visitor.get("/home").repeat_during(watch_state(tour, "open")).await?;
    print::say("Half-open: after a pause, the next few calls will go through as probes.");
    watch_state(tour, "half-open").await?;

    print::say("Podcasts recovers, a probe succeeds, and the breaker is closed again.");
    if freezes {
        tour.control("resume", "podcasts").await?;
    } else {
        tour.switch_off("podcasts", "delay_ms").await?;
    }
    watch_episodes(tour).await?;
    watch_state(tour, "closed").await?;

    print::lesson(
        "a slow service makes its callers slow, and then theirs. A breaker turns the wait into a quick \
         refusal, gives the sick service room to recover, and finds out by itself when it has.",
        &["shared/patterns/breaker/src/circuit.rs", "services/monolith/src/home.rs"],
    );
    Ok(())
}

async fn watch_episodes(tour: &Tour) -> Result<Reply> {
    tour.watch(&tour.visitor.get("/home"), |home| home.body["podcasts"].is_array().then(|| describe(home)))
        .await
}

async fn load_until_nobody_waits(tour: &Tour) -> Result<()> {
    let (call, started) = (tour.visitor.get("/home"), Instant::now());
    tour.print_curl(&call)?;
    loop {
        let home = call.send().await?;
        print::seen(&format!("{}  {}", home.status, describe(&home)));
        let lacks_only_podcasts = home.body["tracks"].is_array() && home.body["podcasts"].is_null();
        ensure!(lacks_only_podcasts, "only the podcasts should go");
        if home.time < PODCASTS_TIMEOUT {
            return Ok(());
        }
        ensure!(started.elapsed() < WAIT_TIMEOUT, "the home page goes on waiting for podcasts");
        tour.check_interrupt()?;
    }
}

/// With replicas there is a breaker for each pair, and one in the state is enough.
async fn watch_state(tour: &Tour, state: &str) -> Result<Reply> {
    let seen = |status: &Reply| {
        let mut breakers =
            replicas(status, "monolith").filter_map(|replica| replica["breakers"].as_object()).flatten();
        let (name, _) = breakers.find(|(name, own)| name.starts_with("podcasts") && *own == state)?;
        Some(format!("the monolith's breaker towards {name}: {state}"))
    };
    tour.watch(&tour.admin.get("/admin/status"), seen).await
}

fn describe(home: &Reply) -> String {
    let episodes =
        home.body["podcasts"].as_array().map_or("null".into(), |episodes| episodes.len().to_string());
    let tracks = list(&home.body["tracks"]).len();
    format!("tracks: {tracks}  podcasts: {episodes}  in {} ms", home.time.as_millis())
}
