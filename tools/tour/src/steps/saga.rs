//! An order fails at its last step, and the charge in another service's database is taken back.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::call::{Reply, list, text};
use crate::{Tour, print};

pub async fn show(tour: &Tour) -> Result<()> {
    let (release, price) = cheapest_release(tour).await?;
    let wallet = tour.ada.get("/payments-svc/wallet");
    let before = wallet.succeed().await?["balance"].as_i64().unwrap_or_default();

    print::say(&format!(
        "Ada adds money for two copies of a release that costs {price} minor units, and buys one."
    ));
    let card = json!({ "amount": 2 * price, "payment_method": "pm_card_visa" });
    let top_up = tour.ada.post("/payments-svc/top-ups", card).header("idempotency-key", Uuid::new_v4());
    tour.watch(&top_up, |reply| (reply.status == 201).then(|| format!("status: {}", reply.body["status"])))
        .await?;
    let first = order(tour, &release).await?;
    ensure!(first["status"] == "completed", "the first order should complete");

    print::say("She buys it again. Only the last step, in the monolith's library, knows that she owns it.");
    let second = order(tour, &release).await?;
    let is_refund = |step: &Value| step["step"] == "charge" && step["action"] == "undo";
    ensure!(list(&second["steps"]).iter().any(is_refund), "the second order's charge should be undone");

    print::say("She was charged twice and refunded once.");
    let after = tour.show(&wallet, 200, &["balance"]).await?;
    ensure!(after.body["balance"] == before + price, "her balance should be {}", before + price);

    print::lesson(
        "an order spans three databases, and no transaction does. A saga saves its progress after each step \
         and undoes the finished ones in reverse, so it ends with all of them in effect or none.",
        &["services/musician/src/orders/purchase.rs", "shared/patterns/saga/src/drive.rs"],
    );
    Ok(())
}

/// Its id and price. It is no limited edition, so the tour takes nobody's copy.
async fn cheapest_release(tour: &Tour) -> Result<(Value, i64)> {
    let releases = tour.visitor.get("/musician-svc/releases?limit=200").succeed().await?;
    let unlimited = list(&releases["items"]).iter().filter(|release| release["copies"].is_null());
    let priced = unlimited.filter_map(|release| Some((release["id"].clone(), release["price"].as_i64()?)));
    let cheapest = priced.filter(|(_, price)| *price > 0).min_by_key(|(_, price)| *price);
    cheapest.context("there is no release to buy")
}

/// Returns the order once it has ended.
async fn order(tour: &Tour, release: &Value) -> Result<Value> {
    let buy = tour.ada.post("/musician-svc/orders", json!({ "release_id": release }));
    let placed = tour.show(&buy.header("idempotency-key", Uuid::new_v4()), 202, &["status"]).await?;
    let ended = |Reply { body, .. }: &Reply| {
        (body["status"] != "pending")
            .then(|| format!("status: {}  reason: {}", body["status"], body["reason"]))
    };
    let path = format!("/musician-svc/orders/{}", text(&placed.body["id"]));
    let order = tour.watch(&tour.ada.get(&path), ended).await?.body;
    for step in list(&order["steps"]) {
        let [action, name, outcome] = ["action", "step", "outcome"].map(|field| text(&step[field]));
        print::seen(&format!("  {action:4} {name:8} {outcome}"));
    }
    Ok(order)
}
