//! Lists, newest first. A cursor names the last row seen, so a deep page costs as little as the first.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use chrono::{DateTime, Datelike, Utc};
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::QueryAs;
use sqlx::{FromRow, PgPool, Postgres};
use utoipa::openapi::path::{Parameter, ParameterIn};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::{Error, Query, Result};

const DEFAULT_LIMIT: u16 = 50;
const MAX_LIMIT: u16 = 200;

/// One page of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// Pass this as `?after=` for the next page. It is null on the last one.
    pub next: Option<String>,
}

impl<T> List<T> {
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> List<U> {
        List { items: self.items.into_iter().map(change).collect(), next: self.next }
    }
}

/// The page that `?limit=` and `?after=` ask for. Document it with `params(Page)`.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    time: DateTime<Utc>,
    pub id: Uuid,
    limit: u16,
}

impl Page {
    pub fn first(limit: u16) -> Self {
        Self { time: DateTime::<Utc>::MAX_UTC, id: Uuid::max(), limit }
    }

    /// Runs a query that ends like `(created_at, id) < ($2, $3) order by created_at desc, id desc limit $4`.
    /// Those three parameters come after the query's own. `position` gives a row's two columns.
    pub async fn fetch<T>(
        &self,
        db: &PgPool,
        query: QueryAs<'_, Postgres, T, PgArguments>,
        position: impl Fn(&T) -> (DateTime<Utc>, Uuid),
    ) -> sqlx::Result<List<T>>
    where
        T: for<'row> FromRow<'row, PgRow> + Send + Unpin,
    {
        let rows = query.bind(self.time).bind(self.id).bind(self.rows()).fetch_all(db).await?;
        Ok(self.list(rows, position))
    }

    /// How many rows to fetch: one more than the page holds, which shows whether there is another.
    pub fn rows(&self) -> i64 {
        i64::from(self.limit) + 1
    }

    /// Makes the reply from rows that were fetched some other way.
    pub fn list<T>(&self, mut items: Vec<T>, position: impl Fn(&T) -> (DateTime<Utc>, Uuid)) -> List<T> {
        let has_more = items.len() > self.limit.into();
        items.truncate(self.limit.into());
        let last = items.last().filter(|_| has_more).map(position);
        List { items, next: last.map(|(time, id)| format!("{}_{}", time.timestamp_micros(), id.simple())) }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Asked {
    /// How many items to return: 50 unless given.
    #[param(minimum = 1, maximum = 200)]
    limit: Option<u16>,
    /// The `next` of the page before.
    after: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for Page {
    type Rejection = Error;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self> {
        let bad_request = |detail: String| Error::Refused(StatusCode::BAD_REQUEST, detail);
        let Query(asked) = Query::<Asked>::from_request_parts(request, state).await?;
        let limit = asked.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(bad_request(format!("`limit` must be from 1 to {MAX_LIMIT}.")));
        }
        let Some(cursor) = asked.after else { return Ok(Self::first(limit)) };
        let (time, id) = position(&cursor)
            .ok_or_else(|| bad_request("`after` must be the `next` of an earlier page.".into()))?;
        Ok(Self { time, id, limit })
    }
}

impl IntoParams for Page {
    fn into_params(location: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        Asked::into_params(location)
    }
}

fn position(cursor: &str) -> Option<(DateTime<Utc>, Uuid)> {
    let (micros, id) = cursor.split_once('_')?;
    // PostgreSQL's calendar starts later than chrono's.
    let time = DateTime::from_timestamp_micros(micros.parse().ok()?).filter(|time| time.year() >= 0)?;
    Some((time, id.parse().ok()?))
}
