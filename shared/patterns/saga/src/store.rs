//! The orchestrator's SQL: lease the sagas that are due, and save their progress.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::Value;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, PgExecutor, PgPool};
use uuid::Uuid;

use crate::progress::Progress;
use crate::{Settings, Tx};

/// Creates or updates the table `sagas`. Every replica can call it at every start.
pub async fn migrate(pool: &PgPool) -> Result<(), MigrateError> {
    pg::migrator::run(pool, migrations()).await
}

/// The SQL that [`migrate`] applies, for use with another migration tool.
pub fn migrations() -> Migrator {
    pg::migrator::recorded_in("_saga_migrations", sqlx::migrate!())
}

/// A saga that this replica has leased. Its JSON is decoded later, so that one bad row does not fail the others.
#[derive(sqlx::FromRow)]
pub struct Leased {
    pub id: Uuid,
    pub version: i64,
    pub data: Value,
    pub cause: Value,
    pub started_at: DateTime<Utc>,
    #[sqlx(flatten)]
    pub progress: Progress,
}

/// Leases up to `limit` due sagas, longest waiting first. Moving `due_at` ahead hides them from other replicas.
pub async fn lease(
    pool: &PgPool,
    name: &str,
    limit: usize,
    settings: &Settings,
) -> sqlx::Result<Vec<Leased>> {
    sqlx::query_as(
        "update sagas
         set version = version + 1, due_at = now() + make_interval(secs => $3), deadline = coalesce(deadline, $4)
         where id = any(array(
             select id from sagas where name = $1 and due_at <= now()
             order by due_at limit $2 for update skip locked))
         returning id, version, data, cause, started_at, state, step, done, reason, deadline, failures, error",
    )
    .bind(name)
    .bind(i64::try_from(limit).unwrap_or(i64::MAX))
    .bind(settings.lease().as_secs_f64())
    .bind(Utc::now() + settings.step_deadline)
    .fetch_all(pool)
    .await
}

/// Writes `progress`, and makes the saga due after `due_in`.
///
/// `version` is a fencing token. A replica that froze and lost its lease holds an old one, so its write fails.
pub async fn save(
    db: impl PgExecutor<'_>,
    id: Uuid,
    version: i64,
    progress: &Progress,
    due_in: Duration,
) -> anyhow::Result<()> {
    let saved = sqlx::query(
        "update sagas
         set version = version + 1, state = $3, step = $4, done = $5, reason = $6, deadline = $7, failures = $8,
             error = $9, history = history || $10, due_at = now() + make_interval(secs => $11)
         where id = $1 and version = $2",
    )
    .bind(id)
    .bind(version)
    .bind(progress.state)
    .bind(&progress.step)
    .bind(&progress.done)
    .bind(&progress.reason)
    .bind(progress.deadline)
    .bind(progress.failures)
    .bind(&progress.error)
    .bind(Json(&progress.unsaved))
    .bind((!progress.has_ended()).then_some(due_in.as_secs_f64()))
    .execute(db)
    .await?;
    anyhow::ensure!(saved.rows_affected() == 1, "the saga has been leased again since this attempt began");
    Ok(())
}

/// Opens a transaction that the server ends if its client goes quiet, so a frozen replica cannot keep a row locked.
pub async fn begin(pool: &PgPool, limit: Duration) -> sqlx::Result<Tx> {
    let ms = limit.as_millis();
    let begin = format!(
        "begin; set local statement_timeout = {ms}; set local idle_in_transaction_session_timeout = {ms}"
    );
    pool.begin_with(AssertSqlSafe(begin)).await
}
