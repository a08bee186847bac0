//! The steps, in the order of the tour, and the observations that several of them make.

mod breaker;
mod dead_letter;
mod gateway;
mod inbox;
mod outbox;
mod saga;
mod strangler;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use reqwest::Method;
use serde_json::Value;

use super::Tour;
use super::call::{Reply, list};

#[derive(Clone, Copy, ValueEnum)]
pub enum Pattern {
    Gateway,
    Outbox,
    Inbox,
    Breaker,
    Saga,
    #[value(alias = "dead-letters")]
    DeadLetter,
    Strangler,
}

impl Pattern {
    pub fn title(self) -> &'static str {
        match self {
            Self::Gateway => "The gateway's refusals",
            Self::Outbox => "The outbox, with Kafka out of reach",
            Self::Inbox => "The inbox, and a duplicate delivery",
            Self::Breaker => "The breaker's three states",
            Self::Saga => "A saga undone",
            Self::DeadLetter => "A dead letter replayed",
            Self::Strangler => "A live migration",
        }
    }

    pub(super) async fn show(self, tour: &Tour) -> Result<()> {
        match self {
            Self::Gateway => gateway::show(tour).await,
            Self::Outbox => outbox::show(tour).await,
            Self::Inbox => inbox::show(tour).await,
            Self::Breaker => breaker::show(tour).await,
            Self::Saga => saga::show(tour).await,
            Self::DeadLetter => dead_letter::show(tour).await,
            Self::Strangler => strangler::show(tour).await,
        }
    }
}

/// The replicas of a service that answered `/admin/status`.
fn replicas<'a>(status: &'a Reply, service: &'a str) -> impl Iterator<Item = &'a Value> {
    let services = list(&status.body["services"]).iter().filter(move |own| own["name"] == service);
    services.flat_map(|service| list(&service["replicas"])).filter(|replica| !replica.is_null())
}

/// The strangler's report on the podcasts slice, from `/admin/strangler`.
fn podcasts_slice(report: &Value) -> Result<&Value> {
    let found = list(&report["items"]).iter().find(|slice| slice["slice"] == "podcasts");
    found.context("there is no podcasts slice")
}

/// Makes a show that Ada follows, and returns the path of its episodes.
async fn followed_show(tour: &Tour) -> Result<String> {
    let id = tour.start_show().await?;
    tour.ada.call(Method::PUT, &format!("/notifications-svc/follows/shows/{id}")).succeed().await?;
    Ok(format!("/podcasts-svc/shows/{id}/episodes"))
}

/// Shows Ada's notifications once one is about `episode`. There must be no second.
async fn watch_notification(tour: &Tour, episode: &Reply) -> Result<Reply> {
    let is_about = |notification: &&Value| notification["subject_id"] == episode.body["id"];
    let arrived = |reply: &Reply| Some(format!("text: {}", reply.items().iter().find(is_about)?["text"]));
    let reply = tour.watch(&tour.ada.get("/notifications-svc/notifications"), arrived).await?;
    ensure!(reply.items().iter().filter(is_about).count() == 1, "Ada was told more than once");
    Ok(reply)
}
