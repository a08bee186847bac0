//! The calls that a side answers. Each is a POST with JSON in and out.

use axum::routing::{MethodRouter, post};
use axum::{Json, Router};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::{Result, Slice};

impl Slice {
    /// The routes under `/handover/NAME/`. They give away every record, so serve them on an internal listener.
    pub fn routes<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let routes = Router::new()
            .route("/status", self.on(async |slice, ()| slice.status().await))
            .route("/retire", self.on(async |slice, ()| slice.retire().await))
            // Copying
            .route("/changes", self.on(async |slice, ()| slice.changes().await))
            .route("/acknowledge", self.on(async |slice, entries| slice.acknowledge(entries).await))
            .route("/catch-up", self.on(async |slice, ()| slice.catch_up().await))
            .route("/page", self.on(async |slice, from| slice.page(from).await))
            .route("/backfill", self.on(async |slice, ()| slice.restart_backfill().await))
            // Comparing
            .route(
                "/kinds",
                self.on(async |slice, ()| Ok(Vec::from_iter(slice.tables.iter().map(|t| t.kind)))),
            )
            .route("/fingerprints", self.on(async |slice, from| slice.fingerprints(from).await))
            .route(
                "/record",
                self.on(async |slice, (kind, id): (String, Uuid)| {
                    slice.table(&kind)?.by_id(&slice.db, &[id]).await
                }),
            )
            // Handing over
            .route("/prepare", self.on(async |slice, prepare| slice.prepare(prepare).await))
            .route("/drained", self.on(async |slice, ()| slice.drained().await))
            .route("/finish", self.on(async |slice, finish| slice.finish(finish).await))
            .route("/in-doubt", self.on(async |slice, ()| slice.in_doubt().await));
        Router::new().nest(&format!("/handover/{}", self.name), routes)
    }

    fn on<S, In, Out, Answer>(
        &self,
        answer: impl Fn(Slice, In) -> Answer + Copy + Send + Sync + 'static,
    ) -> MethodRouter<S>
    where
        S: Clone + Send + Sync + 'static,
        In: DeserializeOwned + Send + 'static,
        Out: Serialize + 'static,
        Answer: Future<Output = Result<Out>> + Send,
    {
        let slice = self.clone();
        post(move |Json(input)| async move { answer(slice, input).await.map(Json) })
    }
}
