//! Claims a key and stores its reply, both in the caller's transaction.

use std::time::Duration;

use aws_lc_rs::digest::{Digest, SHA256, digest};
use axum::http::StatusCode;
use serde::Serialize;
use sqlx::{FromRow, Postgres, Transaction};
use uuid::Uuid;

use crate::{Error, Key, Reply};

/// The SQLSTATE of a wait that `lock_timeout` ended.
const LOCK_NOT_AVAILABLE: &str = "55P03";

impl Key {
    /// Returns `None` if this is the first request with the key: do the work, then [`store`](Self::store).
    /// Returns the first request's reply if this is a repeat.
    ///
    /// `owner` is the caller, whose keys are apart from everyone else's. `request` is all that makes
    /// two requests the same: the route and its input. While another transaction holds the key, this
    /// waits for it, up to the connection's `lock_timeout`.
    pub async fn claim(
        &self,
        tx: &mut Transaction<'_, Postgres>,
        owner: Uuid,
        request: &impl Serialize,
    ) -> Result<Option<Reply>, Error> {
        let fingerprint = fingerprint(request)?;
        // The primary key is the lock: this waits until an uncommitted twin commits or rolls back.
        let inserted = sqlx::query(
            "insert into idempotency_keys (owner, key, fingerprint) values ($1, $2, $3) on conflict do nothing",
        )
        .bind(owner)
        .bind(self.as_str())
        .bind(fingerprint.as_ref())
        .execute(&mut **tx)
        .await
        .map_err(running_if_locked)?;
        if inserted.rows_affected() == 1 {
            return Ok(None);
        }

        // A statement of its own, because the insert's snapshot is older than the twin's commit.
        let first: Option<First> = sqlx::query_as(
            "select fingerprint, status, content_type, location, body,
                    coalesce(running_until > clock_timestamp(), false) as running
             from idempotency_keys where owner = $1 and key = $2",
        )
        .bind(owner)
        .bind(self.as_str())
        .fetch_optional(&mut **tx)
        .await?;
        match first {
            Some(first) if first.fingerprint != fingerprint.as_ref() => Err(Error::Reused),
            first => first.and_then(First::reply).map(Some).ok_or(Error::Running),
        }
    }

    /// Stores the reply that every repeat gets, in place of any earlier one, and hands it back.
    pub async fn store(
        &self,
        tx: &mut Transaction<'_, Postgres>,
        owner: Uuid,
        reply: Reply,
    ) -> Result<Reply, Error> {
        self.write(tx, owner, reply, None).await
    }

    /// For work that goes on after the commit, such as a call to another system.
    ///
    /// For `running_for`, a repeat gets [`Error::Running`]. After that it gets `reply`, so a crash
    /// cannot leave the key running for ever. A later [`store`](Self::store) puts the outcome in its place.
    pub async fn store_provisional(
        &self,
        tx: &mut Transaction<'_, Postgres>,
        owner: Uuid,
        reply: Reply,
        running_for: Duration,
    ) -> Result<Reply, Error> {
        self.write(tx, owner, reply, Some(running_for)).await
    }

    async fn write(
        &self,
        tx: &mut Transaction<'_, Postgres>,
        owner: Uuid,
        reply: Reply,
        running_for: Option<Duration>,
    ) -> Result<Reply, Error> {
        let updated = sqlx::query(
            "update idempotency_keys
             set status = $3, content_type = $4, location = $5, body = $6, stored_at = now(),
                 running_until = clock_timestamp() + make_interval(secs => $7)
             where owner = $1 and key = $2",
        )
        .bind(owner)
        .bind(self.as_str())
        .bind(i32::from(reply.status.as_u16()))
        .bind(&reply.content_type)
        .bind(&reply.location)
        .bind(&reply.body)
        .bind(running_for.map(|duration| duration.as_secs_f64()))
        .execute(&mut **tx)
        .await?;
        if updated.rows_affected() == 1 { Ok(reply) } else { Err(Error::Unclaimed) }
    }
}

/// What the first request with a key has left.
#[derive(FromRow)]
struct First {
    fingerprint: Vec<u8>,
    status: Option<i32>,
    content_type: Option<String>,
    location: Option<String>,
    body: Option<Vec<u8>>,
    running: bool,
}

impl First {
    fn reply(self) -> Option<Reply> {
        let Self { status, content_type, location, body, running, .. } = self;
        let status = StatusCode::from_u16(status?.try_into().ok()?).ok()?;
        (!running).then_some(Reply { status, content_type, location, body: body?, replayed: true })
    }
}

pub(crate) fn fingerprint(request: &impl Serialize) -> serde_json::Result<Digest> {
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
