//! Phase `shadow`: the client gets the monolith's reply, and the service's is compared with it afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{Method, Request, StatusCode};
use contracts::strangler::ShadowReport;
use serde_json::Value;
use sqlx::{PgConnection, PgPool};
use tracing::warn;

use crate::backend::{Backend, Forwarded, Response};
use crate::slice_router::SliceRouter;

/// Reads beyond these are served and not compared, so a slow service costs bounded memory.
pub const AT_ONCE: usize = 8;

/// The fields in which two replies differ, or `None` if that could not be told.
type Verdict = Option<BTreeSet<String>>;

pub async fn read(router: &Arc<SliceRouter>, route: &'static str, request: Request<Bytes>) -> Forwarded {
    let (&Method::GET, Ok(permit)) = (request.method(), router.shadows.enter().await) else {
        return router.monolith.forward(request).await;
    };
    let response = router.monolith.fetch(request.clone()).await?;
    let (router, served) = (router.clone(), response.clone());
    tokio::spawn(async move {
        let verdict = compare(&router, &request, Reply::of(&served)).await;
        if let Err(error) = record(&router, route, &request.uri().to_string(), verdict).await {
            warn!(%error, "a shadow read is missing from the report");
        }
        drop(permit);
    });
    Ok(response.map(Into::into))
}

async fn compare(router: &SliceRouter, request: &Request<Bytes>, served: Option<Reply>) -> Verdict {
    let ask = async |side: &Backend| Reply::of(&side.fetch(request.clone()).await.ok()?);
    let served = served?;
    if ask(&router.trial).await? == served {
        return Some(BTreeSet::new());
    }
    // The service's copy may just be behind. So let it catch up and ask again. A difference counts only if the monolith
    // still gives the same reply, since someone may have changed the data meanwhile.
    if !router.catch_up().await {
        return None;
    }
    let copy = ask(&router.trial).await?;
    (copy == served || ask(&router.monolith).await? == served).then(|| served.differences(&copy))
}

#[derive(PartialEq)]
struct Reply {
    status: StatusCode,
    body: Value,
}

impl Reply {
    /// A side that is overloaded or has lost its database has given no answer to compare.
    fn of(response: &Response<Bytes>) -> Option<Self> {
        let body = serde_json::from_slice(response.body()).unwrap_or_default();
        (response.status() != StatusCode::SERVICE_UNAVAILABLE)
            .then_some(Self { status: response.status(), body })
    }

    fn differences(&self, other: &Self) -> BTreeSet<String> {
        let mut fields = BTreeSet::new();
        if self.status == other.status {
            collect_differences("", &self.body, &other.body, &mut fields);
        } else {
            fields.insert("(status)".to_owned());
        }
        fields
    }
}

/// Positions in lists are left out, so that one mistake in every item is reported once.
fn collect_differences(path: &str, ours: &Value, theirs: &Value, fields: &mut BTreeSet<String>) {
    match (ours, theirs) {
        _ if ours == theirs => {}
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                match (ours.get(key), theirs.get(key)) {
                    (Some(ours), Some(theirs)) => collect_differences(&path, ours, theirs, fields),
                    _ => _ = fields.insert(path),
                }
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (ours, theirs) in ours.iter().zip(theirs) {
                collect_differences(&format!("{path}[]"), ours, theirs, fields);
            }
        }
        _ => _ = fields.insert(if path.is_empty() { "(body)" } else { path }.to_owned()),
    }
}

async fn record(router: &SliceRouter, route: &str, example: &str, verdict: Verdict) -> sqlx::Result<()> {
    // The slice's row is locked first, so two reads cannot lock their fields in opposite orders.
    sqlx::query(
        "with counted as (
             insert into shadow_reads as so_far
             values ($1, ($2 is true)::int, ($2 is false)::int, ($2 is null)::int)
             on conflict (slice) do update
             set matches = so_far.matches + excluded.matches, mismatches = so_far.mismatches + excluded.mismatches,
                 inconclusive = so_far.inconclusive + excluded.inconclusive
             returning slice)
         insert into shadow_differences as so_far (slice, route, field, example)
         select slice, $3, field, $5 from counted, unnest($4::text[]) as field
         on conflict (slice, route, field) do update set count = so_far.count + 1, example = excluded.example",
    )
    .bind(router.slice.name)
    .bind(verdict.as_ref().map(BTreeSet::is_empty))
    .bind(route)
    .bind(Vec::from_iter(verdict.unwrap_or_default()))
    .bind(example)
    .execute(&router.db)
    .await?;
    Ok(())
}

pub async fn report(db: &PgPool, slice: &str) -> sqlx::Result<ShadowReport> {
    let counts =
        sqlx::query_as("select * from shadow_reads where slice = $1").bind(slice).fetch_optional(db).await?;
    let differences =
        sqlx::query_as("select * from shadow_differences where slice = $1 order by count desc, field");
    Ok(ShadowReport {
        differences: differences.bind(slice).fetch_all(db).await?,
        ..counts.unwrap_or_default()
    })
}

pub async fn clear_report(tx: &mut PgConnection, slice: &str) -> sqlx::Result<()> {
    sqlx::query("delete from shadow_reads where slice = $1").bind(slice).execute(&mut *tx).await?;
    sqlx::query("delete from shadow_differences where slice = $1").bind(slice).execute(tx).await?;
    Ok(())
}
