//! What an operator can do with the order sagas: count, list, read and retry them.

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use runtime::{Error, Json, List, Page, Path, Query, Result};
use saga::Report;
use serde::Deserialize;
use uuid::Uuid;

use crate::App;

pub fn routes() -> Router<App> {
    (Router::new().route("/sagas", get(list)))
        .route("/sagas/{id}", get(show))
        .route("/sagas/{id}/retry", post(retry))
}

pub async fn gauges(app: App) -> anyhow::Result<Vec<(&'static str, f64)>> {
    let counts = saga::counts(&app.db).await?;
    Ok(vec![("sagas_unfinished", counts.unfinished as f64), ("sagas_stuck", counts.stuck as f64)])
}

#[derive(Deserialize)]
struct Filter {
    state: Option<saga::State>,
}

async fn list(
    State(app): State<App>,
    Query(filter): Query<Filter>,
    page: Page,
) -> Result<Json<List<Report>>> {
    let sagas = saga::list(&app.db, filter.state, Some(page.id), page.rows()).await?;
    Ok(Json(page.list(sagas, |saga| (saga.started_at, saga.id))))
}

async fn show(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Report>> {
    saga::find(&app.db, &[id]).await?.pop().map(Json).ok_or(Error::NotFound("saga"))
}

async fn retry(State(app): State<App>, Path(id): Path<Uuid>) -> Result<Json<Report>> {
    let saga = show(State(app.clone()), Path(id)).await?;
    if !saga::retry(&app.db, id).await? {
        return Err(Error::Conflict("This saga has ended, so there is nothing to retry.".into()));
    }
    app.purchases.wake();
    Ok(saga)
}
