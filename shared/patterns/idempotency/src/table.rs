//! The SQL for the table `idempotency_keys`.

use std::time::Duration;

use aws_lc_rs::digest::{Digest, SHA256, digest};
use axum::http::StatusCode;
use serde::Serialize;
use sqlx::{FromRow, PgConnection};

use crate::{Error, Key, Owner, Reply};

/// The SQLSTATE of a wait that `lock_timeout` ended.
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Returns `false` if the owner already has this key.
pub async fn insert_key(
    tx: &mut PgConnection,
    owner: Owner,
    key: &Key,
    fingerprint: &Digest,
) -> Result<bool, Error> {
    let insert = sqlx::query(
        "insert into idempotency_keys (owner, key, fingerprint) values ($1, $2, $3) on conflict do nothing",
    );
    let inserted = insert.bind(owner.0).bind(key.as_str()).bind(fingerprint.as_ref()).execute(tx).await;
    Ok(inserted.map_err(running_if_locked)?.rows_affected() == 1)
}

/// This cannot be part of the insert. If the insert waited for another request, its snapshot is older than that
/// request's commit, and does not show the row.
pub async fn find_key(tx: &mut PgConnection, owner: Owner, key: &Key) -> sqlx::Result<Option<First>> {
    let select = sqlx::query_as(
        "select fingerprint, status, content_type, location, body,
                coalesce(running_until > clock_timestamp(), false) as running
         from idempotency_keys where owner = $1 and key = $2",
    );
    select.bind(owner.0).bind(key.as_str()).fetch_optional(tx).await
}

/// The reply is provisional if `running_for` is given.
pub async fn store_reply(
    tx: &mut PgConnection,
    owner: Owner,
    key: &Key,
    reply: &Reply,
    running_for: Option<Duration>,
) -> Result<(), Error> {
    let updated = sqlx::query(
        "update idempotency_keys
         set status = $3, content_type = $4, location = $5, body = $6, stored_at = now(),
             running_until = clock_timestamp() + make_interval(secs => $7)
         where owner = $1 and key = $2",
    )
    .bind(owner.0)
    .bind(key.as_str())
    .bind(i32::from(reply.status.as_u16()))
    .bind(&reply.content_type)
    .bind(&reply.location)
    .bind(&reply.body)
    .bind(running_for.map(|duration| duration.as_secs_f64()))
    .execute(tx)
    .await?;
    if updated.rows_affected() == 1 { Ok(()) } else { Err(Error::Unclaimed) }
}

/// The row that the first request with a key committed.
#[derive(FromRow)]
pub struct First {
    pub fingerprint: Vec<u8>,
    status: Option<i32>,
    content_type: Option<String>,
    location: Option<String>,
    body: Option<Vec<u8>>,
    running: bool,
}

impl First {
    /// `None` while the first request still runs.
    pub fn reply(self) -> Option<Reply> {
        let Self { status, content_type, location, body, running, .. } = self;
        let status = StatusCode::from_u16(status?.try_into().ok()?).ok()?;
        (!running).then_some(Reply { status, content_type, location, body: body?, replayed: true })
    }
}

/// A hash of the request, which tells a true repeat from another request under the same key.
pub fn fingerprint(request: &impl Serialize) -> serde_json::Result<Digest> {
    let mut json = serde_json::to_value(request)?;
    // Otherwise the order of a map, or of a struct's fields in a later release, would make a repeat differ.
    json.sort_all_objects();
    Ok(digest(&SHA256, &serde_json::to_vec(&json)?))
}

fn running_if_locked(error: sqlx::Error) -> Error {
    match error.as_database_error().and_then(|error| error.code()) {
        Some(code) if code == LOCK_NOT_AVAILABLE => Error::Running,
        _ => Error::Database(error),
    }
}
