//! Notifications as they happen, as server-sent events.
//!
//! Any replica may write a notification, so each asks the database what is new for the users it has on
//! line. "New" means committed between two snapshots. A time or a counter would miss a late commit.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{Stream, StreamExt, stream};
use runtime::{Error, Result, User};
use sqlx::PgPool;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::App;
use crate::notifications::Notification;

/// Quick enough to feel live. A replica with no stream open asks nothing.
pub const POLL: Duration = Duration::from_millis(200);
/// A few tabs and devices. Each replica counts its own.
const MAX_STREAMS_PER_USER: usize = 5;
/// A client that falls this far behind is cut off, and finds what it missed in the list.
const MAX_UNSENT: usize = 256;
/// The token is checked only as a stream opens, so a stream must not last for ever.
const MAX_AGE: Duration = Duration::from_secs(3600);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(open_stream))
}

/// The streams that are open on this replica.
pub struct Streams {
    open: Mutex<Open>,
    stopping: CancellationToken,
}

#[derive(Default)]
struct Open {
    by_user: HashMap<Uuid, Vec<mpsc::Sender<Notification>>>,
    /// A PostgreSQL snapshot: every notification that it can see has been delivered. `None` while no stream is open.
    delivered: Option<String>,
}

impl Streams {
    pub fn new(stopping: CancellationToken) -> Self {
        Self { open: Mutex::default(), stopping }
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, user_id: Uuid, now: String) -> Result<mpsc::Receiver<Notification>> {
        let mut open = self.lock();
        open.delivered.get_or_insert(now);
        let streams = open.by_user.entry(user_id).or_default();
        streams.retain(|stream| !stream.is_closed());
        if streams.len() >= MAX_STREAMS_PER_USER {
            let detail = format!("You have {MAX_STREAMS_PER_USER} streams open already. Close one first.");
            return Err(Error::Refused(StatusCode::TOO_MANY_REQUESTS, detail));
        }
        let (sender, receiver) = mpsc::channel(MAX_UNSENT);
        streams.push(sender);
        Ok(receiver)
    }

    /// Forgets the streams that have closed. If any is left, returns how far delivery has got.
    fn delivered(&self) -> Option<String> {
        let mut open = self.lock();
        open.by_user.retain(|_, streams| {
            streams.retain(|stream| !stream.is_closed());
            !streams.is_empty()
        });
        if open.by_user.is_empty() {
            open.delivered = None;
        }
        open.delivered.clone()
    }
}

/// Receive your new notifications as server-sent events.
///
/// Each event's data is a notification, as in the list. To miss none, open the stream and then read the
/// list, and do both again whenever the stream ends.
#[utoipa::path(get, path = "/stream", responses((status = 200, content_type = "text/event-stream", body = String)))]
async fn open_stream(
    State(app): State<App>,
    user: User,
) -> Result<Sse<impl Stream<Item = Result<Event, axum::Error>>>> {
    let mut new = app.streams.add(user.id, snapshot(&app.db).await?)?;
    let notifications = stream::poll_fn(move |context| new.poll_recv(context))
        .map(|notification| Event::default().json_data(notification))
        .take_until(timeout(MAX_AGE, app.streams.stopping.clone().cancelled_owned()));
    // Some proxies hold the headers back until the body starts.
    let hello = stream::iter([Ok(Event::default().comment("open"))]);
    Ok(Sse::new(hello.chain(notifications)).keep_alive(KeepAlive::default()))
}

/// Passes what was committed since the last time to the streams that are open.
pub async fn deliver(app: App) -> sqlx::Result<()> {
    let Some(before) = app.streams.delivered() else { return Ok(()) };
    let now = snapshot(&app.db).await?;
    if now == before {
        return Ok(());
    }
    // Read after the snapshot, so that a stream which opens in between misses nothing.
    let user_ids: Vec<Uuid> = app.streams.lock().by_user.keys().copied().collect();
    let new: Vec<Notification> = sqlx::query_as(
        "with new as materialized (
             select * from notifications
             where written_by >= pg_snapshot_xmax($1::pg_snapshot) and written_by < pg_snapshot_xmax($2::pg_snapshot)
                or written_by = any(array(select pg_snapshot_xip($1::pg_snapshot)))
         )
         select id, user_id, kind, subject_id, text, read, created_at from new
         where user_id = any($3) and pg_visible_in_snapshot(written_by, $2::pg_snapshot)
         order by created_at",
    )
    .bind(before)
    .bind(&now)
    .bind(user_ids)
    .fetch_all(&app.db)
    .await?;

    let mut open = app.streams.lock();
    for notification in new {
        if let Some(streams) = open.by_user.get_mut(&notification.user_id) {
            streams.retain(|stream| stream.try_send(notification.clone()).is_ok());
        }
    }
    open.delivered = Some(now);
    Ok(())
}

/// Which transactions have committed by now.
async fn snapshot(db: &PgPool) -> sqlx::Result<String> {
    sqlx::query_scalar("select pg_current_snapshot()::text").fetch_one(db).await
}
