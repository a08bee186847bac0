//! One event reaches Kafka twice, and takes effect once.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use uuid::Uuid;

use crate::call::{Reply, list};
use crate::{Tour, print};

pub async fn show(tour: &Tour) -> Result<()> {
    let tracks = tour.visitor.get("/tracks?limit=1").succeed().await?;
    let track = list(&tracks["items"]).first().context("the catalogue has no track to play")?;
    let history = tour.ada.get("/history");
    let before = history.send().await?.items().len();

    print::say("The monolith's consumers pause, so that we can count what waits for them.");
    tour.switch_on("monolith", "pause_consumers", json!(true)).await?;

    print::say(
        "Ada plays a track. Her app misses the reply and sends the play again, so Kafka gets the event twice.",
    );
    let play = tour.ada.post("/plays", json!({ "id": Uuid::new_v4(), "track_id": track["id"] }));
    for _ in 0..2 {
        // A play goes straight to Kafka, and is refused for a moment if that has only just come back.
        tour.watch(&play, |_| Some(String::new())).await?;
    }
    watch_lag(tour, |lag| lag >= 2).await?;

    print::say("The consumers go on, and read both copies.");
    tour.switch_off("monolith", "pause_consumers").await?;
    watch_lag(tour, |lag| lag == 0).await?;
    let plays = |reply: &Reply| reply.items().len().saturating_sub(before);
    let reply = tour.watch(&history, |reply| Some(format!("new plays: {}", plays(reply)))).await?;
    ensure!(plays(&reply) == 1, "two copies of one play should count once");

    print::lesson(
        "retries and crashes make every broker deliver twice now and then. The inbox records an event's id \
         in the handler's own transaction, so the second copy finds it taken and does nothing.",
        &["shared/patterns/inbox/src/pattern.rs", "services/monolith/src/plays.rs"],
    );
    Ok(())
}

async fn watch_lag(tour: &Tour, is_awaited: fn(i64) -> bool) -> Result<Reply> {
    let seen = |status: &Reply| {
        let consumer =
            list(&status.body["consumers"]).iter().find(|consumer| consumer["name"] == "history")?;
        let lag = consumer["lag"].as_i64()?;
        is_awaited(lag).then(|| format!("the consumer `history` has lag: {lag}"))
    };
    tour.watch(&tour.admin.get("/admin/status"), seen).await
}
