//! Replays the dead letters that an older release could not decode, and this one can.
//!
//! They arise when a publisher is released before its consumer. The event is a dead letter at once, and its key's
//! later events wait behind it. The first replica that can decode it replays it, with no help from a person.

use std::slice;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::info;
use uuid::Uuid;
use worker::Found;

use crate::failure::{Undecodable, with_timeout};
use crate::record::{Partition, Record};
use crate::{Inbox, dead_letters};

/// One scan at the start is not enough: in a rolling upgrade, an older replica may fail on the event afterwards.
const SCAN_EVERY: Duration = Duration::from_secs(5);
/// Each scan reaches back this far before the last one began, for a dead letter that had not committed by then.
const OVERLAP: Duration = Duration::from_secs(60);
/// A record can be a megabyte, so this bounds memory.
const BATCH: i64 = 50;
/// Longer than the timeout of one event's `fetch`, so that a round gets past a `fetch` that hangs.
const ROUND_TIMEOUT: Duration = Duration::from_secs(90);

/// How far the search through the dead letters has come. Each round of the worker takes one batch.
#[derive(Default)]
struct Scan {
    after: Uuid,
    started_at: Option<Instant>,
    /// When the last complete scan began. The first scan reads all dead letters, and later ones only the new.
    last_started_at: Option<Instant>,
}

#[derive(sqlx::FromRow)]
struct Unreadable {
    id: Uuid,
    #[sqlx(flatten)]
    partition: Partition,
    #[sqlx(flatten)]
    record: Record,
}

impl<S: Clone + Send + Sync + 'static> Inbox<S> {
    pub(crate) async fn keep_replaying_readable(&self, stop: &CancellationToken) {
        let scan = Mutex::new(Scan::default());
        let round = || async { self.replay_readable(&mut *scan.lock().await).await };
        self.worker("unreadable", ROUND_TIMEOUT).every(SCAN_EVERY).run(stop.clone(), round).await;
    }

    async fn replay_readable(&self, scan: &mut Scan) -> Result<Found> {
        let started_at = *scan.started_at.get_or_insert_with(Instant::now);
        let batch =
            self.unreadable(scan.last_started_at.map(|at| at.elapsed() + OVERLAP), scan.after).await?;
        if batch.is_empty() {
            *scan = Scan { last_started_at: Some(started_at), ..Scan::default() };
            return Ok(Found::Nothing);
        }
        for Unreadable { id, partition, mut record } in batch {
            record.read_type();
            if self.can_read(&partition, &record).await {
                dead_letters::replay(&self.pool, &[id]).await?;
                info!(
                    consumer = self.name,
                    record.event_id, "an event is replayed, since it can now be read"
                );
            }
            scan.after = id;
        }
        Ok(Found::More)
    }

    /// The next undecodable dead letters: those that failed within `age`, or all of them.
    async fn unreadable(&self, age: Option<Duration>, after: Uuid) -> Result<Vec<Unreadable>> {
        let _connection = self.connections.acquire().await?;
        let query = sqlx::query_as(
            "select id, topic, partition, source, event_id, key, kafka_offset, payload from inbox
             where state = 'dead' and unreadable and consumer = $1 and id > $2
               and ($3::float8 is null or changed_at > now() - $3 * interval '1 second')
             order by id limit $4",
        );
        let query = query.bind(&self.name).bind(after).bind(age.map(|age| age.as_secs_f64())).bind(BATCH);
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Runs the half of the handler that decodes and fetches. A failed fetch still shows that decoding worked.
    async fn can_read(&self, partition: &Partition, record: &Record) -> bool {
        let Ok(Some(prepare)) = self.handler_for(partition, record) else { return false };
        let decoded = with_timeout(prepare(&self.state, slice::from_ref(record))).await;
        !decoded.is_err_and(|error| error.is::<Undecodable>())
    }
}

/// Fails if `event_type` is a newer version of `handled`, as `shop.parcel.sent.v2` is of `shop.parcel.sent.v1`.
pub(crate) fn check_version(event_type: &str, handled: &str) -> Result<(), Undecodable> {
    let ((name, version), (handled_name, handled_version)) =
        (split_version(event_type), split_version(handled));
    if name == handled_name && version > handled_version {
        return Err(Undecodable(format!("{event_type} is newer than {handled}, and has no handler yet")));
    }
    Ok(())
}

/// A type with no version comes before every version.
fn split_version(event_type: &str) -> (&str, Option<u32>) {
    match event_type.rsplit_once(".v").map(|(name, version)| (name, version.parse())) {
        Some((name, Ok(version))) => (name, Some(version)),
        _ => (event_type, None),
    }
}
