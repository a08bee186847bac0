//! Joins a service to a live migration with the `handover` crate, as one side of a slice or as the coordinator.

use handover::{Definition, Peer, Slice};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use runtime::Service;
use settings::Urls;
use sqlx::PgPool;

/// Serves this side of a slice, and keeps its copy up to date whenever `other_side` owns it.
pub async fn serve(
    service: &mut Service,
    db: &PgPool,
    definition: &Definition,
    other_side: Peer,
) -> anyhow::Result<Slice> {
    handover::migrate(db).await?;
    let slice = Slice::open(db, definition, other_side).await?;
    service.operator(slice.routes());
    let follower = slice.clone();
    service.task(async move |stop| follower.follow(stop).await);
    let [queued, in_doubt] =
        ["changes_queued", "in_doubt"].map(|gauge| &*format!("{}_{gauge}", definition.name).leak());
    service.gauges(slice.clone(), move |slice| async move {
        Ok(vec![(queued, slice.queued().await? as f64), (in_doubt, slice.in_doubt().await?.len() as f64)])
    });
    Ok(slice)
}

/// A client for the slices of the service `name`. It has no breaker, since the decision to commit must get through.
pub fn peer(service: &Service, name: &'static str, urls: &Urls) -> anyhow::Result<Peer> {
    let mut bearer = HeaderValue::try_from(format!("Bearer {}", service.internal_token().reveal()))?;
    bearer.set_sensitive(true);
    let http = rpc::http(urls).default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)])).build()?;
    Ok(Peer::new(name, http, urls.to_vec()))
}
