//! Fetches again the releases that are listed in `catalogue.stale_releases`.
//!
//! Events keep a copy right, but they cannot fix one that is wrong already. A migration or an operator lists such
//! releases there.

use std::time::Duration;

use anyhow::Result;
use axum::http::StatusCode;
use chrono::Utc;
use rpc::CallError;
use sqlx::PgPool;
use tracing::warn;
use uuid::Uuid;

use super::releases;
use crate::App;

/// The list is nearly always empty.
pub const PERIOD: Duration = Duration::from_secs(5);

/// Two replicas may fetch the same release, which does no harm.
pub async fn refetch_stale_releases(app: App) -> Result<()> {
    let next =
        || sqlx::query_scalar::<_, Uuid>("select id from catalogue.stale_releases order by id limit 1");
    while let Some(id) = next().fetch_optional(&app.db).await? {
        let fetched = releases::fetch(&app, id).await;
        let mut tx = app.db.begin().await?;
        match fetched {
            Err(CallError::Refused { status: StatusCode::NOT_FOUND, .. }) => {
                warn!(release = %id, "cannot repair a release that musician does not have");
            }
            fetched => releases::store(&mut tx, &fetched?, Utc::now()).await?,
        }
        sqlx::query("delete from catalogue.stale_releases where id = $1").bind(id).execute(&mut *tx).await?;
        tx.commit().await?;
    }
    Ok(())
}

pub async fn gauges(db: PgPool) -> Result<Vec<(&'static str, f64)>> {
    let stale: i64 =
        sqlx::query_scalar("select count(*) from catalogue.stale_releases").fetch_one(&db).await?;
    Ok(vec![("catalogue_stale_releases", stale as f64)])
}
