//! A side's part in the two-phase commit: prepare to change its role, then commit or abort as the coordinator says.

use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use crate::error::refused;
use crate::{Result, Slice};

/// How long `prepare` waits for open writes to end. New writers are held meanwhile, so it is short.
const LOCK_TIMEOUT: &str = "1s";

const LOCK_NOT_AVAILABLE: &str = "55P03";
const UNDEFINED_OBJECT: &str = "42704";

#[derive(Serialize, Deserialize)]
pub(crate) struct Prepare {
    pub id: Uuid,
    /// Whether this side is to own the slice afterwards.
    pub own: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Finish {
    pub id: Uuid,
    pub commit: bool,
}

impl Slice {
    /// Locks out the slice's writers and changes the role, in a prepared transaction. PostgreSQL keeps that
    /// transaction and its lock through any crash, until `finish`.
    pub(crate) async fn prepare(&self, Prepare { id, own }: Prepare) -> Result<()> {
        // sqlx does not know `prepare transaction`, so it could not tell what state this connection is left in.
        let mut connection = self.db.acquire().await?;
        connection.close_on_drop();
        let begin = format!("begin; set local lock_timeout = '{LOCK_TIMEOUT}'");
        sqlx::raw_sql(AssertSqlSafe(begin)).execute(&mut *connection).await?;

        let lock = sqlx::query("select pg_advisory_xact_lock(handover_lock($1))").bind(self.name);
        match lock.execute(&mut *connection).await {
            Err(error) if has_code(&error, LOCK_NOT_AVAILABLE) => {
                return refused(format!("A write to the slice has been open for more than {LOCK_TIMEOUT}."));
            }
            locked => locked?,
        };
        let changed = sqlx::query(
            "update handover_slices set owned = $2
             where name = $1 and owned <> $2 and not retired and backfill is null",
        );
        if changed.bind(self.name).bind(own).execute(&mut *connection).await?.rows_affected() == 0 {
            return refused("The slice was handed over, retired or sent to backfill in the meantime.");
        }
        // A prepared transaction's name must be unique on its server. Both sides may be on one server, so the
        // name ends in `take` or `give`.
        let prepare =
            format!("prepare transaction '{}{id}/{}'", self.prefix(), if own { "take" } else { "give" });
        sqlx::raw_sql(AssertSqlSafe(prepare)).execute(&mut *connection).await?;
        Ok(())
    }

    /// Whether the follower has fetched every change, and the slice's other work is done.
    pub(crate) async fn drained(&self) -> Result<bool> {
        let sql = format!(
            "select not exists (select from handover_changes where slice = $1) and not exists ({})",
            self.unfinished.unwrap_or("select where false")
        );
        Ok(sqlx::query_scalar(AssertSqlSafe(sql)).bind(self.name).fetch_one(&self.db).await?)
    }

    /// Safe to repeat, and to call for a hand-over that this side never prepared.
    pub(crate) async fn finish(&self, Finish { id, commit }: Finish) -> Result<()> {
        for (_, name) in self.prepared().await?.into_iter().filter(|(prepared, _)| *prepared == id) {
            let sql = format!("{} prepared '{name}'", if commit { "commit" } else { "rollback" });
            match sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.db).await {
                Err(error) if !has_code(&error, UNDEFINED_OBJECT) => return Err(error.into()),
                _ => {}
            }
        }
        self.wake_up.wake();
        Ok(())
    }

    /// The hand-overs that this side has prepared and has not yet been told to commit or abort.
    pub async fn in_doubt(&self) -> Result<Vec<Uuid>> {
        Ok(self.prepared().await?.into_iter().map(|(id, _)| id).collect())
    }

    async fn prepared(&self) -> Result<Vec<(Uuid, String)>> {
        let query = sqlx::query_as(
            "select split_part(gid, '/', 3)::uuid, gid from pg_prepared_xacts
             where database = current_database() and starts_with(gid, $1)",
        );
        Ok(query.bind(self.prefix()).fetch_all(&self.db).await?)
    }

    fn prefix(&self) -> String {
        format!("handover/{}/", self.name)
    }
}

fn has_code(error: &sqlx::Error, code: &str) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|found| found == code)
}
