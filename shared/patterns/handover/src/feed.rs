//! The change feed: a queue in the owner's database, which the follower polls.
//!
//! An entry is deleted when it is acknowledged. A "read up to here" offset would lose changes: entry 7 can commit
//! after entry 8 has been read.

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use worker::Found;

use crate::table::Records;
use crate::{Result, Slice};

/// Bounds the memory of a poll, and the time for which the follower's transaction is open.
const BATCH: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Changes {
    entries: Vec<i64>,
    /// The changed records as they are now, by kind, in the order of the slice's tables.
    records: Vec<(String, Records)>,
    retired: bool,
}

/// The follower's half.
impl Slice {
    /// Fetches one batch, applies it, and only then acknowledges it. A crash in between repeats it harmlessly.
    pub(crate) async fn pull(&self) -> Result<Found> {
        let _only_pull = self.pulling.lock().await;
        let Changes { entries, records, retired } = self.peer.call(self.name, "changes", &()).await?;
        if entries.is_empty() && !retired {
            return Ok(Found::Nothing);
        }
        let Some(mut tx) = self.begin_copy().await? else { return Ok(Found::Nothing) };
        for (kind, records) in &records {
            self.table(kind)?.apply(&mut tx, records).await?;
        }
        if retired {
            self.mark_retired(&mut tx).await?;
        }
        tx.commit().await?;
        self.peer.call::<()>(self.name, "acknowledge", &entries).await?;
        Ok(if entries.len() == BATCH { Found::More } else { Found::Some })
    }

    /// Brings in every change that was committed before the call, without waiting for the next poll.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        while self.pull().await? == Found::More {}
        Ok(())
    }
}

/// The owner's half.
impl Slice {
    pub(crate) async fn changes(&self) -> Result<Changes> {
        let entries: Vec<(i64, String, Uuid)> = sqlx::query_as(
            "select seq, kind, id from handover_changes where slice = $1 order by seq limit $2",
        )
        .bind(self.name)
        .bind(BATCH as i64)
        .fetch_all(&self.db)
        .await?;
        let mut records = Vec::new();
        for table in self.tables.iter() {
            let of_kind = entries.iter().filter(|(_, kind, _)| kind == table.kind);
            let ids: Vec<Uuid> = of_kind.map(|(.., id)| *id).collect();
            if !ids.is_empty() {
                records.push((table.kind.to_owned(), table.by_id(&self.db, &ids).await?));
            }
        }
        let retired = entries.is_empty() && self.state().await?.retired;
        Ok(Changes { entries: entries.into_iter().map(|(seq, ..)| seq).collect(), records, retired })
    }

    pub(crate) async fn acknowledge(&self, entries: Vec<i64>) -> Result<()> {
        // If an entry is locked, another of the follower's replicas is acknowledging it. Waiting could deadlock.
        sqlx::query(
            "delete from handover_changes where ctid = any(array(
                 select ctid from handover_changes where slice = $1 and seq = any($2) for update skip locked))",
        )
        .bind(self.name)
        .bind(entries)
        .execute(&self.db)
        .await?;
        Ok(())
    }

    /// Stops the copying for good. The follower hears of it at its next poll.
    pub(crate) async fn retire(&self) -> Result<()> {
        let mut tx = self.begin().await?;
        self.mark_retired(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    async fn mark_retired(&self, tx: &mut sqlx::PgConnection) -> Result<()> {
        sqlx::query(
            "with dropped as (delete from handover_changes where slice = $1)
             update handover_slices set retired = true, backfill = null where name = $1",
        )
        .bind(self.name)
        .execute(tx)
        .await?;
        Ok(())
    }
}
