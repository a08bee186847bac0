//! An event that keeps failing is set aside, holds up no other, and takes effect after the repair.

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::{followed_show, watch_notification};
use crate::call::{Reply, text};
use crate::changes::Undo;
use crate::{Tour, print};

const DEAD_LETTERS: &str = "/admin/dead-letters";
const TITLE: &str = "The Cursed Episode";

pub async fn show(tour: &Tour) -> Result<()> {
    let episodes = followed_show(tour).await?;
    tour.will_undo(Undo::Replay(TITLE));

    print::say("A switch stands in for a bug: notifications now fails on every event with one title in it.");
    tour.switch_on("notifications", "poison", json!(TITLE)).await?;
    let publish = |title| tour.ada.post(&episodes, json!({ "title": title }));
    let cursed = tour.show(&publish(TITLE), 201, &["title"]).await?;

    print::say("The next episode is behind it in the same partition, and does not wait.");
    let next = tour.show(&publish("The Next Episode"), 201, &["title"]).await?;
    let told = watch_notification(tour, &next).await?;
    let is_cursed = |notification: &Value| notification["subject_id"] == cursed.body["id"];
    ensure!(!told.items().iter().any(is_cursed), "the poisoned event should not have been handled");

    print::say("The first is tried again after 1, 2, 4 and 8 seconds. Then it is a dead letter.");
    let trace = tour.admin.get(&format!("/admin/trace/{}", cursed.header("x-request-id"))).succeed().await?;
    let is_own = |dead_letter: &&Value| dead_letter["event_id"] == trace["events"][0]["id"];
    let dead = |dead_letters: &Reply| {
        let dead_letter = dead_letters.items().iter().find(is_own)?;
        Some(format!("tries: {}  reason: {}", dead_letter["tries"], dead_letter["reason"]))
    };
    let dead_letters = tour.watch(&tour.admin.get(DEAD_LETTERS), dead).await?;
    let dead_letter = dead_letters.items().iter().find(is_own).context("the dead letter has gone")?;

    print::say("The bug is fixed, and an operator replays the dead letter.");
    tour.switch_off("notifications", "poison").await?;
    let replay =
        tour.admin.call(Method::POST, &format!("{DEAD_LETTERS}/{}/replay", text(&dead_letter["id"])));
    tour.show(&replay, 202, &[]).await?;
    watch_notification(tour, &cursed).await?;

    print::lesson(
        "retrying a bad event for ever blocks its partition, and skipping it loses it. A dead letter keeps \
         its bytes and its reason, raises an alert, and is replayed to the one consumer that failed.",
        &["shared/patterns/inbox/src/park.rs", "shared/patterns/inbox/src/dead_letters.rs"],
    );
    Ok(())
}
