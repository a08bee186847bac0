//! Joins a service to a live migration, as one side of a slice or as the coordinator.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderValue};
use handover::{Definition, Peer, Slice};
use sqlx::PgPool;

use crate::{Error, Service, client};

impl Service {
    /// Serves this side of a slice, and keeps its copy up to date whenever `other_side` owns it.
    pub async fn slice(
        &mut self,
        db: &PgPool,
        definition: &Definition,
        other_side: &'static str,
    ) -> anyhow::Result<Slice> {
        handover::migrate(db).await?;
        let slice = Slice::open(db, definition, self.peer(other_side)?).await?;
        self.operator(slice.routes());
        let follower = slice.clone();
        self.task(async move |stop| follower.follow(stop).await);
        let [queued, in_doubt] =
            ["changes_queued", "in_doubt"].map(|figure| &*format!("{}_{figure}", definition.name).leak());
        self.figures(slice.clone(), move |slice| async move {
            Ok(vec![(queued, slice.queued().await? as f64), (in_doubt, slice.in_doubt().await?.len() as f64)])
        });
        Ok(slice)
    }

    /// The way to another service's slices. It has no breaker: it polls slowly, and a decision must get through.
    pub fn peer(&self, service: &'static str) -> anyhow::Result<Peer> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", self.internal_token.reveal()))?;
        bearer.set_sensitive(true);
        let urls = client::internal_urls(service)?;
        let http =
            client::http(&urls).default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)])).build()?;
        Ok(Peer::new(service, http, urls))
    }
}

impl From<handover::Error> for Error {
    fn from(error: handover::Error) -> Self {
        match error {
            handover::Error::Database(error) => error.into(),
            // Only an operator calls what needs another side, and is told why it cannot be done yet.
            handover::Error::Peer { .. } => Self::Conflict(error.to_string()),
            _ => Self::Refused(error.status(), error.to_string()),
        }
    }
}
