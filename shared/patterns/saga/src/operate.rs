//! Looking at sagas, and retrying one.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{PgExecutor, PgPool};
use uuid::Uuid;

use crate::{Entry, State};

/// A saga as it was last saved.
#[derive(Clone, Debug, Serialize, Deserialize, sqlx::FromRow)]
pub struct Report {
    /// The id that it was started with.
    pub id: Uuid,
    /// Which kind of saga it is.
    pub name: String,
    /// What it is doing.
    pub state: State,
    /// The step that it is running or undoing.
    pub step: Option<String>,
    /// Why it is being undone or was undone.
    pub reason: Option<String>,
    /// How often the present step or undo has failed.
    pub failures: i32,
    /// The last of those failures. It is meant for operators, and may name internal hosts.
    pub error: Option<String>,
    /// The data that it was started with.
    pub data: serde_json::Value,
    /// The steps and undos that are over, oldest first.
    #[sqlx(json)]
    pub history: Vec<Entry>,
    /// When it was started.
    pub started_at: DateTime<Utc>,
}

/// The numbers to export as gauges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, sqlx::FromRow)]
pub struct Counts {
    /// Sagas that have not ended, the stuck ones included.
    pub unfinished: i64,
    /// Sagas that need a person. Alert when this is above zero.
    pub stuck: i64,
}

/// The sagas with these ids, in no particular order.
pub async fn find(db: impl PgExecutor<'_>, ids: &[Uuid]) -> sqlx::Result<Vec<Report>> {
    sqlx::query_as(
        "select id, name, state, step, reason, failures, error, data, history, started_at
         from sagas where id = any($1)",
    )
    .bind(ids)
    .fetch_all(db)
    .await
}

/// A page of sagas by falling id, which for UUIDv7 is newest first. `after` is the last id of the page before.
pub async fn list(
    pool: &PgPool,
    state: Option<State>,
    after: Option<Uuid>,
    limit: i64,
) -> sqlx::Result<Vec<Report>> {
    sqlx::query_as(
        "select id, name, state, step, reason, failures, error, data, history, started_at from sagas
         where ($1::text is null or state = $1 and (due_at is not null or $1 in ('completed', 'undone')))
           and ($2::uuid is null or id < $2)
         order by id desc limit $3",
    )
    .bind(state)
    .bind(after)
    .bind(limit)
    // Planned with its values each time, so that the few unfinished sagas are found through their index.
    .persistent(false)
    .fetch_all(pool)
    .await
}

/// Counts the sagas that have not ended. It reads an index of only those, so ended sagas do not slow it.
pub async fn counts(pool: &PgPool) -> sqlx::Result<Counts> {
    sqlx::query_as(
        "select count(*) as unfinished, count(*) filter (where state = 'stuck') as stuck
         from sagas where due_at is not null",
    )
    .fetch_one(pool)
    .await
}

/// Makes an unfinished saga due now. Returns `false` if there is none with this id.
pub async fn retry(pool: &PgPool, id: Uuid) -> sqlx::Result<bool> {
    let retried = sqlx::query("update sagas set due_at = now() where id = $1 and due_at is not null")
        .bind(id)
        .execute(pool)
        .await?;
    Ok(retried.rows_affected() == 1)
}
