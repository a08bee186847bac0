//! Imports a show from the bytes of its feed. It fetches nothing. It publishes no event either, so followers are not
//! notified of old episodes.
//!
//! `xml` reads the document, `source` makes sense of its fields, and `merge` stores the episodes.

mod entities;
mod merge;
mod notes;
mod source;
mod times;
mod xml;

use std::time::Duration;

use anyhow::Context;
use aws_lc_rs::digest::{SHA256, digest};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use breaker::Bulkhead;
use contracts::MAX_FEED_MEGABYTES;
use contracts::operations::ImportReport;
use idempotency::{Claimed, Reply};
use media::{FileBytes, Limited};
use runtime::{Error, OptionalKey, Query, Result, Tx, User};
use serde::Deserialize;
use tokio::task::spawn_blocking;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use self::source::Source;
use crate::{App, listings, shows};

/// An import holds its whole feed in memory, so only a few run at once.
static IMPORTS: Bulkhead = Bulkhead::new("imports", 4, LONGEST_WAIT);
/// An import takes a second or two, so a short wait usually gets a permit.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(import_feed))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Target {
    /// A show of yours to bring up to date. Without it, the feed becomes a new show.
    show_id: Option<Uuid>,
}

/// Import a podcast from the bytes of its RSS feed, up to 50 MB. Nobody is notified.
#[utoipa::path(
    post, path = "/imports", params(Target, OptionalKey),
    request_body(content = FileBytes, content_type = "application/rss+xml"),
    responses((status = 201, body = ImportReport), (status = 200, body = ImportReport))
)]
async fn import_feed(
    State(app): State<App>,
    user: User,
    Query(target): Query<Target>,
    key: OptionalKey,
    request: Request,
) -> Result<Reply> {
    let mut body = Limited::new(request, MAX_FEED_MEGABYTES)?;
    let permit = IMPORTS.enter().await?;
    let mut bytes = Vec::new();
    while let Some(chunk) = body.next().await? {
        bytes.extend_from_slice(&chunk);
    }
    // The permit moves into the blocking task, because parsing goes on even if the client hangs up.
    let read = spawn_blocking(move || (xml::read(&bytes).map(Source::new), digest(&SHA256, &bytes), permit));
    let (source, feed_hash, _permit) = read.await.context("cannot read a feed")?;
    let source = source.map_err(Error::Invalid)?;

    let request = ("POST /imports", target.show_id, feed_hash.as_ref());
    let mut tx = match key.begin(app.slice.begin().await?, &request).await? {
        Claimed::First(claim) => claim,
        Claimed::Repeat(reply) => return Ok(reply),
    };
    let (status, show_id) = match target.show_id {
        Some(id) => (StatusCode::OK, shows::lock_own(&mut **tx, user, id).await?.id),
        None => (StatusCode::CREATED, create_show(&mut tx, user, &source).await?),
    };
    if listings::find(&mut **tx, show_id).await?.is_none() {
        source.listing.save(&mut **tx, show_id).await?;
    }
    let (imported, updated) = merge::merge(&mut tx, show_id, &source.episodes).await?;
    let report = ImportReport { show_id, imported, updated, skipped: source.skipped };
    Ok(tx.commit(Reply::json(status, &report)?).await?)
}

async fn create_show(tx: &mut Tx, author: User, source: &Source) -> Result<Uuid> {
    if source.title.is_empty() {
        return Err(Error::Invalid("The feed's channel has no title.".into()));
    }
    let id = Uuid::now_v7();
    sqlx::query("insert into shows (id, author_id, title, description, price) values ($1, $2, $3, $4, 0)")
        .bind(id)
        .bind(author.id)
        .bind(&source.title)
        .bind(&source.description)
        .execute(&mut **tx)
        .await?;
    Ok(id)
}
