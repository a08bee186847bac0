//! Shows and episodes go back to the monolith and move out again, while someone keeps writing.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::podcasts_slice;
use crate::call::Reply;
use crate::changes::Undo;
use crate::{Tour, print};

const WRITE_EVERY: Duration = Duration::from_millis(100);
/// The most that one page of the episodes lists, so that a single call can check them all.
const MAX_WRITES: usize = 200;

pub async fn show(tour: &Tour) -> Result<()> {
    let slices = tour.admin.get("/admin/strangler").succeed().await?;
    let found = podcasts_slice(&slices)?;
    ensure!(found["phase"] != "retired", "the podcasts slice is retired, so it cannot move any more");
    let show = format!("/shows/{}", tour.start_show().await?);
    tour.will_undo(Undo::SetPhase(json!({ "phase": found["phase"], "percent": found["percent"] })));

    print::say("From here on, Ada publishes episodes one after another, through the monolith's old address.");
    let episodes = format!("{show}/episodes");
    let has_moved = Cell::new(false);
    let migration = async {
        let outcome = migrate(tour, &show).await;
        has_moved.set(true);
        outcome
    };
    let (written, moved) = tokio::join!(keep_writing(tour, &episodes, &has_moved), migration);
    let (written, ()) = (written?, moved?);

    print::say(&format!(
        "Meanwhile {} episodes were accepted. The new owner has each of them.",
        written.len()
    ));
    let listed = tour.ada.get(&format!("/podcasts-svc{episodes}?limit={MAX_WRITES}"));
    let listed = tour.watch(&listed, |reply| Some(format!("episodes: {}", reply.items().len()))).await?;
    let is_listed = |id: &Value| listed.items().iter().any(|episode| episode["id"] == *id);
    ensure!(written.iter().all(is_listed), "an episode was lost in the move");

    print::lesson(
        "a rewrite that goes live in one night cannot be checked or taken back. A strangler moves one slice \
         at a time, compares the two sides on real traffic, and lets only one of them take writes.",
        &["services/strangler/src/slice_router.rs", "shared/patterns/handover/src/coordinator.rs"],
    );
    Ok(())
}

async fn migrate(tour: &Tour, show: &str) -> Result<()> {
    print::say("Legacy: the monolith owns the shows, as it did in the beginning.");
    enter(tour, json!({ "phase": "legacy" }), show, "monolith").await?;

    print::say("Shadow: the monolith answers. The service is asked too, and the replies are compared.");
    enter(tour, json!({ "phase": "shadow" }), show, "monolith").await?;
    let compared = |Reply { body, .. }: &Reply| {
        let shadow = &podcasts_slice(body).ok()?["shadow"];
        let counts = format!("matches: {}  mismatches: {}", shadow["matches"], shadow["mismatches"]);
        (shadow["matches"] != 0).then_some(counts)
    };
    tour.visitor.get(show).repeat_during(tour.watch(&tour.admin.get("/admin/strangler"), compared)).await?;

    print::say("Canary: the service gets half of the anonymous reads.");
    enter(tour, json!({ "phase": "canary", "percent": 50 }), show, "podcasts").await?;

    print::say("Service: a two-phase commit hands over the writes, which wait for that moment.");
    enter(tour, json!({ "phase": "service" }), show, "podcasts").await
}

/// Changes the phase, and reads the show until `side` serves it.
async fn enter(tour: &Tour, change: Value, show: &str, side: &str) -> Result<()> {
    let entered = |Reply { body, .. }: &Reply| {
        let is_hand_over = body["phase"] == "service";
        let held = is_hand_over.then(|| format!("  writes_held_ms: {}", body["writes_held_ms"]));
        Some(format!("phase: {}{}", body["phase"], held.unwrap_or_default()))
    };
    tour.watch(&tour.phase(change), entered).await?;
    let served =
        |reply: &Reply| (reply.header("x-served-by") == side).then(|| format!("x-served-by: {side}"));
    tour.watch(&tour.visitor.get(show), served).await.map(drop)
}

/// Returns the ids of the episodes that were accepted.
async fn keep_writing(tour: &Tour, episodes: &str, has_moved: &Cell<bool>) -> Result<Vec<Value>> {
    let (mut written, publish) = (Vec::new(), tour.ada.post(episodes, json!({ "title": "On the Move" })));
    tour.print_curl(&publish)?;
    while !has_moved.get() && written.len() < MAX_WRITES {
        let reply = publish.send().await?;
        match reply.status {
            StatusCode::CREATED => written.push(reply.body["id"].clone()),
            // A hand-over that takes long turns writers away, with nothing written.
            StatusCode::SERVICE_UNAVAILABLE => print::seen(&format!("A write got {}", reply.summary(&[]))),
            _ => bail!("a write got {}", reply.summary(&[])),
        }
        tokio::time::sleep(WRITE_EVERY).await;
    }
    Ok(written)
}
