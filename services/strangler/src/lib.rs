//! Routes between the monolith and the services, and moves slices between them.
//!
//! `front.rs` follows a request, and `moves.rs` follows a change of phase.

mod front;
mod lane;
mod moves;
mod operator;
mod phases;
mod shadow;
mod slices;
mod upstreams;

use std::sync::Arc;

use anyhow::Context;
use futures::future::try_join_all;
use runtime::{Service, settings};

use crate::front::Front;
use crate::lane::Lane;
use crate::slices::SLICES;
use crate::upstreams::{USUAL, Way};

pub async fn run() -> anyhow::Result<()> {
    let mut service = Service::from_env("strangler")?;
    let starts_in_legacy = settings::optional("PYMUSIC_LEGACY")?.unwrap_or(false);
    let db = service.database(sqlx::migrate!("../../migrations/strangler")).await?;
    handover::migrate(&db).await?;

    let mut lanes = Vec::new();
    for slice in &SLICES {
        let lane = Arc::new(Lane::open(&mut service, &db, slice, starts_in_legacy).await?);
        service.every(phases::REFRESH, lane.clone(), async |lane| lane.phases.refresh().await);
        service.every(moves::RECOVER_EVERY, lane.clone(), async |lane| moves::recover(&lane).await);
        lanes.push(lane);
    }
    let first_start = try_join_all(lanes.iter().map(|lane| moves::finish_first_start(lane)));
    service.stopping().run_until_cancelled(first_start).await.context("stopped during the first start")??;

    service.operator(operator::routes().with_state(lanes.as_slice().into()));
    let front = Arc::new(Front {
        gateway_token: settings::required("PYMUSIC_GATEWAY_TOKEN")?,
        monolith: Way::new(&mut service, "monolith", "rest", USUAL)?,
        lanes,
    });
    let proxy = tower::service_fn(move |request| {
        let front = front.clone();
        async move { Ok(front.answer(request).await) }
    });
    service.run_bare(proxy).await
}
