//! The gateway refuses a forged identity, a missing role and a flood, before any service sees them.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use reqwest::StatusCode;
use serde_json::json;

use crate::{Tour, print};

/// Over three times the burst that the gateway allows for signing in.
const FLOOD: usize = 100;

pub async fn show(tour: &Tour) -> Result<()> {
    print::say(
        "A wallet is private. Services trust the header x-user-id, so a visitor sends one with Ada's id.",
    );
    let ada = tour.ada.get("/me").succeed().await?;
    let id = ada["id"].as_str().unwrap_or_default();
    tour.show(&tour.visitor.get("/payments-svc/wallet").header("x-user-id", id), 401, &[]).await?;

    print::say("Ada's token opens her wallet. It does not make her the admin, whatever she claims.");
    tour.show(&tour.ada.get("/payments-svc/wallet"), 200, &["balance", "currency"]).await?;
    tour.show(&tour.ada.get("/admin/status").header("x-user-role", "admin"), 403, &[]).await?;

    print::say(&format!("Someone tries to sign in {FLOOD} times at once."));
    // With no password, the attempts that get through cost the monolith no hash.
    let attempt = tour.visitor.post("/auth/login", json!({}));
    tour.print_curl(&attempt)?;
    let replies = try_join_all((0..FLOOD).map(|_| attempt.send())).await?;
    let refused: Vec<_> =
        replies.iter().filter(|reply| reply.status == StatusCode::TOO_MANY_REQUESTS).collect();
    match refused.first() {
        Some(reply) => {
            let wait = reply.header("retry-after");
            print::seen(&format!("{} times {}  retry-after: {wait}", refused.len(), reply.summary(&[])));
        }
        None => {
            let limit = tour.stack.rate_limit.context("the rate limit refused none of them")?;
            print::seen(&format!(
                "None was refused, because this stack was started with --rate-limit {limit}."
            ));
        }
    }

    print::lesson(
        "tokens, roles and limits are checked once, at the edge. The gateway replaces the identity headers, \
         so a service behind it reads who is calling and never parses a token.",
        &["gateway/src/stack.rs", "deploy/gateway.toml"],
    );
    Ok(())
}
