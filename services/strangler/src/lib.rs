//! Routes between the monolith and the services, and moves slices between them.
//!
//! `router.rs` follows a request, and `moves.rs` follows a change of phase.

mod backend;
mod moves;
mod operator;
mod phases;
mod router;
mod shadow;
mod slice_router;
mod table;

use std::sync::Arc;

use anyhow::Context;
use futures::future::try_join_all;
use runtime::{DatabaseSettings, ProcessSettings, Service};
use settings::{Token, Urls};

use crate::backend::{Backend, Side};
use crate::router::Router;
use crate::slice_router::SliceRouter;
use crate::table::{MUSICIAN, PODCASTS};

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    process: ProcessSettings,
    #[command(flatten)]
    database: DatabaseSettings,
    #[arg(env = "PYMUSIC_GATEWAY_TOKEN")]
    gateway_token: Token,
    #[arg(env = "PYMUSIC_LEGACY", default_value = "false")]
    starts_in_legacy: bool,
    #[arg(env = "PYMUSIC_MONOLITH_URL")]
    monolith: Urls,
    #[arg(env = "PYMUSIC_MONOLITH_INTERNAL_URL")]
    monolith_internal: Urls,
    #[arg(env = "PYMUSIC_PODCASTS_URL")]
    podcasts: Urls,
    #[arg(env = "PYMUSIC_PODCASTS_INTERNAL_URL")]
    podcasts_internal: Urls,
    #[arg(env = "PYMUSIC_MUSICIAN_URL")]
    musician: Urls,
    #[arg(env = "PYMUSIC_MUSICIAN_INTERNAL_URL")]
    musician_internal: Urls,
}

pub async fn run() -> anyhow::Result<()> {
    let settings: Settings = settings::from_env()?;
    let monolith = Side { name: "monolith", public: settings.monolith, internal: settings.monolith_internal };
    let podcasts = Side { name: "podcasts", public: settings.podcasts, internal: settings.podcasts_internal };
    let musician = Side { name: "musician", public: settings.musician, internal: settings.musician_internal };
    let mut service = Service::bare("strangler", settings.process)?.with_database(settings.database);
    let db = service.database(sqlx::migrate!("../../migrations/strangler")).await?;
    handover::migrate(&db).await?;

    let mut slices = Vec::new();
    for (slice, side) in [(&PODCASTS, &podcasts), (&MUSICIAN, &musician)] {
        let router =
            SliceRouter::open(&mut service, &db, slice, [&monolith, side], settings.starts_in_legacy);
        let router = Arc::new(router.await?);
        let refresh = async |router: Arc<SliceRouter>| router.phases.refresh().await;
        let recover = async |router: Arc<SliceRouter>| moves::recover(&router).await;
        service.every(&format!("refresh-{}", slice.name), phases::REFRESH, router.clone(), refresh);
        service.every(&format!("recover-{}", slice.name), moves::RECOVER_EVERY, router.clone(), recover);
        slices.push(router);
    }
    let first_start = try_join_all(slices.iter().map(|router| moves::finish_first_start(router)));
    service.stopping().run_until_cancelled(first_start).await.context("stopped during the first start")??;

    service.operator(operator::routes().with_state(slices.as_slice().into()));
    let monolith = Backend::new(&mut service, &monolith, "rest")?;
    let router = Arc::new(Router { gateway_token: settings.gateway_token, monolith, slices });
    let proxy = tower::service_fn(move |request| {
        let router = router.clone();
        async move { Ok(router.handle(request).await) }
    });
    service.run_bare(proxy).await
}
