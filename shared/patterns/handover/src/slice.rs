//! A slice is a set of tables that moves between two services as a whole. This is one side's view of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::types::Json;
use tokio::sync::Mutex;
use worker::WakeUp;

use crate::backfill::Cursor;
use crate::error::refused;
use crate::table::Mapping;
use crate::{Error, Peer, Result, Table};

/// How one side stores a slice.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    /// The same on both sides: letters, digits, `-` and `_`.
    pub name: &'static str,
    /// Whether this side owns the slice at its first start. Exactly one of the two says so.
    pub first_owner: bool,
    /// A table comes after those that its foreign keys point at.
    pub tables: &'static [Table],
    /// A hand-over waits until this query returns no rows on the owner. Use it for work that must be done first,
    /// such as the slice's events in an outbox.
    pub unfinished: Option<&'static str>,
}

/// One side of a slice. Cheap to clone.
#[derive(Clone)]
pub struct Slice {
    pub(crate) name: &'static str,
    pub(crate) db: PgPool,
    pub(crate) tables: Arc<[Mapping]>,
    pub(crate) unfinished: Option<&'static str>,
    pub(crate) peer: Peer,
    /// Lets one pull run at a time. Otherwise concurrent requests to catch up would all fetch the same changes.
    pub(crate) pulling: Arc<Mutex<()>>,
    /// Ends the follower's pause when a backfill starts or the roles change.
    pub(crate) wake_up: WakeUp,
}

/// What a side does with a slice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It takes the writes.
    Owner,
    /// It keeps a copy, until the slice is retired.
    Follower,
    /// It has prepared a hand-over, and takes no writes until it hears the decision.
    InDoubt,
}

/// What a side reports about a slice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// What it does with the slice.
    pub role: Role,
    /// The copying has stopped for good.
    pub retired: bool,
    /// The records that it holds, deleted ones included.
    pub records: i64,
    /// Changes that the other side has yet to fetch.
    pub queued: i64,
    /// While a backfill runs, the records that it has copied.
    pub backfilling: Option<i64>,
}

#[derive(sqlx::FromRow)]
pub(crate) struct State {
    pub owned: bool,
    pub retired: bool,
    pub backfill: Option<Json<Cursor>>,
}

impl Slice {
    /// Checks the definition against the database. A first start also records the role and adds the triggers.
    pub async fn open(db: &PgPool, definition: &Definition, peer: Peer) -> Result<Self> {
        let Definition { name, first_owner, unfinished, .. } = *definition;
        // The name goes into paths and into the names of prepared transactions.
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return refused(format!("A slice's name is letters, digits, `-` and `_`, unlike `{name}`."));
        }
        let mut tables = Vec::new();
        for table in definition.tables {
            tables.push(Mapping::new(db, table).await?);
            let watch = sqlx::query("select handover_watch($1::regclass, $2, $3)");
            watch.bind(table.name).bind(name).bind(table.kind).execute(db).await?;
        }
        // `where not exists` avoids a deadlock after a crash. A prepared hand-over locks this row, so `on conflict`
        // would wait for it, and that hand-over cannot end until this process has started.
        sqlx::query(
            "insert into handover_slices (name, owned, backfill)
             select $1, $2, $3 where not exists (select from handover_slices where name = $1)
             on conflict do nothing",
        )
        .bind(name)
        .bind(first_owner)
        .bind((!first_owner).then(|| Json(Cursor::start())))
        .execute(db)
        .await?;
        let (pulling, wake_up) = Default::default();
        Ok(Self { name, db: db.clone(), tables: tables.into(), unfinished, peer, pulling, wake_up })
    }

    /// This side's role and progress. It counts the records, so it is for operators, not for each request.
    pub async fn status(&self) -> Result<Status> {
        let in_doubt = !self.in_doubt().await?.is_empty();
        let State { owned, retired, backfill } = self.state().await?;
        let role = match (in_doubt, owned) {
            (true, _) => Role::InDoubt,
            (false, true) => Role::Owner,
            (false, false) => Role::Follower,
        };
        let mut records = 0;
        for table in self.tables.iter() {
            records += table.count(&self.db).await?;
        }
        let queued = self.queued().await?;
        Ok(Status { role, retired, records, queued, backfilling: backfill.map(|cursor| cursor.copied) })
    }

    /// How many changes the other side has yet to fetch.
    pub async fn queued(&self) -> Result<i64> {
        let query = sqlx::query_scalar("select count(*) from handover_changes where slice = $1");
        Ok(query.bind(self.name).fetch_one(&self.db).await?)
    }

    pub(crate) async fn state(&self) -> Result<State> {
        let query = sqlx::query_as("select owned, retired, backfill from handover_slices where name = $1");
        Ok(query.bind(self.name).fetch_one(&self.db).await?)
    }

    pub(crate) fn table(&self, kind: &str) -> Result<&Mapping> {
        let table = self.tables.iter().find(|table| table.kind == kind);
        table.ok_or_else(|| Error::Refused(format!("The slice `{}` has no `{kind}` on one side.", self.name)))
    }
}
