//! An episode is published while its event cannot reach Kafka, and its follower still hears of it.

use anyhow::Result;
use contracts::strangler::Phase;
use serde_json::json;

use super::{followed_show, podcasts_slice, replicas, watch_notification};
use crate::call::{Reply, text};
use crate::{Tour, print};

pub async fn show(tour: &Tour) -> Result<()> {
    let episodes = followed_show(tour).await?;
    let slices = tour.admin.get("/admin/strangler").succeed().await?;
    let phase: Phase = text(&podcasts_slice(&slices)?["phase"]).parse()?;
    let publisher = if phase.monolith_owns() { "monolith" } else { "podcasts" };
    let kills = tour.controls("kafka");

    if kills {
        print::say("Ada follows a show. Kafka dies, and then the show publishes an episode.");
        tour.control("kill", "kafka").await?;
    } else {
        print::say("Ada follows a show. The relay to Kafka stops, and then the show publishes an episode.");
        tour.switch_on(publisher, "pause_relay", json!(true)).await?;
    }
    let episode =
        tour.show(&tour.ada.post(&episodes, json!({ "title": "Never Lost" })), 201, &["title"]).await?;

    print::say("The request succeeded. Its event was committed with the episode, and waits in a table.");
    let waiting = |status: &Reply| {
        let depth =
            replicas(status, publisher).find_map(|replica| replica["figures"]["outbox_depth"].as_f64())?;
        (depth > 0.0).then(|| format!("{publisher} has outbox_depth: {depth}"))
    };
    tour.watch(&tour.admin.get("/admin/status"), waiting).await?;

    if kills {
        print::say("The publisher dies too, with all that it held in memory. Then both come back.");
        tour.control("kill", publisher).await?;
        tour.control("start", "kafka").await?;
        tour.control("start", publisher).await?;
    } else {
        print::say("The relay runs again.");
        tour.switch_off(publisher, "pause_relay").await?;
    }
    watch_notification(tour, &episode).await?;

    print::lesson(
        "a database and a broker share no transaction, so writing to both loses an event sooner or later. \
         Here the event is a row in the episode's own transaction, and a relay sends it when it can.",
        &["services/podcasts/src/episodes.rs", "shared/patterns/outbox/src/pattern.rs"],
    );
    Ok(())
}
