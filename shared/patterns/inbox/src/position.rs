//! How far a consumer has read in a partition. Its database holds that, beside what it did about each event.
//!
//! Kafka holds a copy, as the group's offset, for measuring lag. The copy alone cannot be trusted: it stays where it
//! is when the database is restored from a backup, and a running consumer keeps it when a topic is made again.

use anyhow::{Result, ensure};
use sqlx::{PgExecutor, PgPool};
use uuid::Uuid;

use crate::group::GroupOffset;
use crate::record::{Partition, Record};

#[derive(Clone, Copy, Debug, PartialEq, sqlx::FromRow)]
pub(crate) struct Position {
    pub topic_id: Uuid,
    pub next_offset: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("the database is behind what has been read, as after a restore or a failover")]
pub(crate) struct PositionLost;

impl Position {
    /// Where to start reading. Of two offsets that disagree it takes the lower, since the inbox drops repeats.
    pub fn to_start(topic_id: Uuid, stored: Option<Self>, group: Option<GroupOffset>) -> Self {
        let next_offset = match (stored, group) {
            // The group's offset is the lower one after an operator has rewound it, or Kafka was restored.
            (Some(stored), Some(group)) if stored.topic_id == topic_id => {
                stored.next_offset.min(group.offset)
            }
            // A consumer that has never stored a position goes on from where its group is.
            (None, Some(group)) if !group.is_copy => group.offset,
            _ => 0,
        };
        Self { topic_id, next_offset }
    }

    /// The position after the last of `records`.
    pub fn after(self, records: &[Record]) -> Self {
        Self { next_offset: records.last().map_or(self.next_offset, |last| last.kafka_offset + 1), ..self }
    }

    pub async fn load(pool: &PgPool, consumer: &str, partition: &Partition) -> sqlx::Result<Option<Self>> {
        sqlx::query_as(
            "select topic_id, next_offset from inbox_positions where (consumer, topic, partition) = ($1, $2, $3)",
        )
        .bind(consumer)
        .bind(&partition.topic)
        .bind(partition.number)
        .fetch_optional(pool)
        .await
    }

    pub async fn store(self, pool: &PgPool, consumer: &str, partition: &Partition) -> sqlx::Result<()> {
        sqlx::query(
            "insert into inbox_positions (consumer, topic, partition, topic_id, next_offset)
             values ($1, $2, $3, $4, $5)
             on conflict (consumer, topic, partition) do update set topic_id = $4, next_offset = $5",
        )
        .bind(consumer)
        .bind(&partition.topic)
        .bind(partition.number)
        .bind(self.topic_id)
        .bind(self.next_offset)
        .execute(pool)
        .await
        .map(drop)
    }

    /// Moves the stored position from this one to `new`. If the stored one is behind this one, as after a restore,
    /// the move would skip events, so it fails with [`PositionLost`].
    pub async fn advance(
        self,
        new: Self,
        db: impl PgExecutor<'_>,
        consumer: &str,
        partition: &Partition,
    ) -> Result<()> {
        let has_reached = sqlx::query_scalar(
            "with moved as (
                 update inbox_positions set next_offset = $6
                 where (consumer, topic, partition, topic_id) = ($1, $2, $3, $4)
                   and next_offset >= $5 and next_offset < $6)
             select exists (select from inbox_positions
                            where (consumer, topic, partition, topic_id) = ($1, $2, $3, $4) and next_offset >= $5)",
        )
        .bind(consumer)
        .bind(&partition.topic)
        .bind(partition.number)
        .bind(self.topic_id)
        .bind(self.next_offset)
        .bind(new.next_offset);
        let has_reached: bool = has_reached.fetch_one(db).await?;
        ensure!(has_reached, PositionLost);
        Ok(())
    }
}
