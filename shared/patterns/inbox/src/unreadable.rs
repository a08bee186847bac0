//! An event that this release cannot read waits for one that can.
//!
//! That happens when a publisher is released before its consumer. The event is a dead letter at once, and its key's
//! later events wait behind it. The first replica that can decode it replays it, with no help from a person.

use std::slice;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;
use tracing::{info, warn};
use uuid::Uuid;

use crate::failure::{Undecodable, guarded};
use crate::record::{Head, Partition, Record};
use crate::{Inbox, dead_letters};

/// One look at the start is not enough: in a rolling upgrade, an older replica may meet the event afterwards.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// Each look reaches back this far before the last one, for a letter whose transaction was still open then.
const OVERLAP: Duration = Duration::from_secs(60);
/// A record can be a megabyte, so this bounds memory.
const BATCH: i64 = 50;

#[derive(sqlx::FromRow)]
struct Letter {
    id: Uuid,
    #[sqlx(flatten)]
    partition: Partition,
    #[sqlx(flatten)]
    record: Record,
}

impl<S: Clone + Send + Sync + 'static> Inbox<S> {
    pub(crate) async fn keep_replaying_readable(&self) {
        let mut last_look: Option<Instant> = None;
        loop {
            let started = Instant::now();
            match self.replay_readable(last_look.map(|last| last.elapsed() + OVERLAP)).await {
                Ok(()) => last_look = Some(started),
                Err(error) => warn!(consumer = self.name, "cannot look for unreadable events: {error:#}"),
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Looks at the letters that failed within `age`, or at all of them.
    async fn replay_readable(&self, age: Option<Duration>) -> Result<()> {
        let mut after = Uuid::nil();
        loop {
            let letters = guarded(self.unreadable_letters(age, after)).await?;
            let Some(last) = letters.last() else { return Ok(()) };
            after = last.id;
            for Letter { id, partition, mut record } in letters {
                record.event_type = Head::of(&record.payload).ok().map(|head| head.event_type);
                if self.can_read(&partition, &record).await {
                    guarded(async { Ok(dead_letters::replay(&self.pool, &[id]).await?) }).await?;
                    info!(
                        consumer = self.name,
                        record.event_id, "an event is replayed, since it can now be read"
                    );
                }
            }
        }
    }

    async fn unreadable_letters(&self, age: Option<Duration>, after: Uuid) -> Result<Vec<Letter>> {
        let _connection = self.connections.acquire().await?;
        let letters = sqlx::query_as(
            "select id, topic, partition, source, event_id, key, kafka_offset, payload from inbox
             where state = 'dead' and unreadable and consumer = $1 and id > $2
               and ($3::float8 is null or changed_at > now() - $3 * interval '1 second')
             order by id limit $4",
        );
        let letters = letters.bind(&self.name).bind(after).bind(age.map(|age| age.as_secs_f64())).bind(BATCH);
        Ok(letters.fetch_all(&self.pool).await?)
    }

    /// Runs the half of the handler that decodes. Any other failure there is for the replay to meet.
    async fn can_read(&self, partition: &Partition, record: &Record) -> bool {
        let Ok(Some(route)) = self.route_of(partition, record) else { return false };
        let decoded = guarded(route(&self.state, slice::from_ref(record))).await;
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
