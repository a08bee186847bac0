//! The backfill: copies the records that are older than the feed, a page at a time.

use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use uuid::Uuid;

use crate::error::refused;
use crate::table::{Records, after};
use crate::{Result, Slice};

/// Large enough to hide the round trips, and small enough to keep memory flat.
const PAGE: i64 = 2000;

/// Where a backfill goes on from. It is saved in the transaction that applies a page.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// Tells this backfill from an earlier one, whose pages may still be on their way.
    run: Uuid,
    table: usize,
    from: Uuid,
    pub copied: i64,
}

impl Cursor {
    pub fn start() -> Self {
        Self { run: Uuid::new_v4(), table: 0, from: Uuid::nil(), copied: 0 }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Page {
    records: Records,
    count: i64,
    /// Where the next page starts. `None` says that the table has ended, so a failed call cannot be taken for that.
    next: Option<Uuid>,
}

impl Slice {
    /// The owner's half: reads the page that starts at `from`.
    pub(crate) async fn page(&self, (kind, from): (String, Uuid)) -> Result<Page> {
        let (records, count, last) = self.table(&kind)?.page(&self.db, from, PAGE).await?;
        Ok(Page { records, count, next: last.filter(|_| count == PAGE).and_then(after) })
    }

    /// The follower's half: copies the page at `cursor`.
    pub(crate) async fn copy_page(&self, cursor: &Cursor) -> Result<()> {
        let Some(table) = self.tables.get(cursor.table) else { return self.restart_backfill().await };
        let page: Page = self.peer.call(self.name, "page", &(table.kind, cursor.from)).await?;
        let moved = Cursor { copied: cursor.copied + page.count, ..cursor.clone() };
        let next = match page.next {
            Some(from) => Some(Cursor { from, ..moved }),
            None if cursor.table + 1 == self.tables.len() => None,
            None => Some(Cursor { table: cursor.table + 1, from: Uuid::nil(), ..moved }),
        };

        let Some(mut tx) = self.begin_copy().await? else { return Ok(()) };
        let advanced =
            sqlx::query("update handover_slices set backfill = $3 where name = $1 and backfill = $2")
                .bind(self.name)
                .bind(Json(cursor))
                .bind(next.map(Json))
                .execute(&mut *tx)
                .await?;
        // If the cursor has moved, another replica has already copied this page.
        if advanced.rows_affected() == 1 {
            table.apply(&mut tx, &page.records).await?;
        }
        Ok(tx.commit().await?)
    }

    pub(crate) async fn restart_backfill(&self) -> Result<()> {
        let Some(mut tx) = self.begin_copy().await? else {
            return refused("The owner has nothing to backfill.");
        };
        let started = sqlx::query("update handover_slices set backfill = $2 where name = $1 and not retired")
            .bind(self.name)
            .bind(Json(Cursor::start()))
            .execute(&mut *tx)
            .await?;
        if started.rows_affected() == 0 {
            return refused("The slice is retired, so nothing is copied any more.");
        }
        tx.commit().await?;
        self.wake_up.wake();
        Ok(())
    }
}
