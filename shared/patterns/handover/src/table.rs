//! Translates between a side's own table and the records that both sides share.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, Column, Executor, PgConnection, PgPool, SqlSafeStr, Statement, TypeInfo};
use uuid::Uuid;

use crate::Result;

/// One table of a slice. It needs the primary key `id uuid` and a column `version bigint`, and its rows
/// are flagged as deleted, never removed.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    /// What both sides call its records.
    pub kind: &'static str,
    /// The table's name on this side.
    pub name: &'static str,
    /// A select list that turns a row into the shared record, `id` and `version` included.
    pub to_record: &'static str,
    /// A select list that turns the record back into this side's columns; `*` if they are the same.
    pub to_row: &'static str,
}

/// A JSON array of records. It goes from one database to the other without being taken apart.
pub(crate) type Records = Box<RawValue>;

/// A record's version and a hash of its content, which are compared in place of the record.
#[derive(Debug, Serialize, Deserialize, sqlx::FromRow)]
pub(crate) struct Fingerprint {
    pub id: Uuid,
    pub version: i64,
    pub hash: Uuid,
    /// A change to the record is still in the feed.
    pub queued: bool,
}

/// A table's statements, written once at start from its two select lists.
pub(crate) struct Mapping {
    pub kind: &'static str,
    records: String,
    content: String,
    upsert: Arc<str>,
}

impl Mapping {
    /// Asks PostgreSQL what the select lists yield, so that a mistake in them stops the start.
    pub async fn new(db: &PgPool, table: &Table) -> Result<Self> {
        let Table { kind, name, to_record, to_row } = *table;
        let records = format!("(select {to_record} from {name}) record");
        let mut fields = describe(db, format!("select * from {records}")).await?;
        // The sides may list their fields in any order, and must hash them in the same.
        fields.sort();
        let typed = list(&fields, |field, of_type| format!("{field} {of_type}"));
        let content = format!("row({})::text", list(&fields, |field, _| format!("record.{field}")));

        let rows = format!("select {to_row} from json_to_recordset($1::text::json) as record({typed})");
        let columns = describe(db, rows.clone()).await?;
        let names = list(&columns, |column, _| column.to_owned());
        let assignments = list(&columns, |column, _| format!("{column} = excluded.{column}"));
        // Ordered, so that two replicas lock rows in the same order. A trigger skips versions that are older.
        let upsert = format!(
            "insert into {name} ({names}) {rows} order by id on conflict (id) do update set {assignments}"
        );
        Ok(Self { kind, records, content, upsert: upsert.into() })
    }

    pub async fn by_id(&self, db: &PgPool, ids: &[Uuid]) -> Result<Records> {
        let sql = format!("select coalesce(json_agg(record), '[]') from {} where id = any($1)", self.records);
        let Json(records) = sqlx::query_scalar(AssertSqlSafe(sql)).bind(ids).fetch_one(db).await?;
        Ok(records)
    }

    /// Up to `limit` records with ids from `from` on, how many they are, and the last id.
    pub async fn page(&self, db: &PgPool, from: Uuid, limit: i64) -> Result<(Records, i64, Option<Uuid>)> {
        let sql = format!(
            "select coalesce(json_agg(page), '[]'), count(*), (array_agg(id order by id desc))[1]
             from (select * from {} where id >= $1 order by id limit $2) page",
            self.records
        );
        let (Json(records), count, last) =
            sqlx::query_as(AssertSqlSafe(sql)).bind(from).bind(limit).fetch_one(db).await?;
        Ok((records, count, last))
    }

    /// One statement, so that a record and its entries in the feed are read from one snapshot.
    pub async fn fingerprints(
        &self,
        db: &PgPool,
        slice: &str,
        from: Uuid,
        limit: i64,
    ) -> Result<Vec<Fingerprint>> {
        let sql = format!(
            "select id, version, md5({})::uuid as hash,
                    id in (select id from handover_changes where slice = $1 and kind = $2) as queued
             from (select * from {} where id >= $3 order by id limit $4) record order by id",
            self.content, self.records
        );
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(slice).bind(self.kind).bind(from).bind(limit);
        Ok(query.fetch_all(db).await?)
    }

    pub async fn count(&self, db: &PgPool) -> Result<i64> {
        let sql = format!("select count(*) from {}", self.records);
        Ok(sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(db).await?)
    }

    pub async fn apply(&self, tx: &mut PgConnection, records: &RawValue) -> Result<()> {
        sqlx::query(AssertSqlSafe(self.upsert.clone())).bind(records.get()).execute(tx).await?;
        Ok(())
    }
}

/// The quoted name and the type of each column that a query yields.
async fn describe(db: &PgPool, query: String) -> Result<Vec<(String, String)>> {
    let statement = db.prepare(AssertSqlSafe(query).into_sql_str()).await?;
    let columns = statement.columns().iter();
    Ok(columns
        .map(|column| (format!("\"{}\"", column.name()), column.type_info().name().to_owned()))
        .collect())
}

fn list(columns: &[(String, String)], item: impl Fn(&str, &str) -> String) -> String {
    columns.iter().map(|(name, of_type)| item(name, of_type)).collect::<Vec<_>>().join(", ")
}

/// Where the page after the one that ended at `id` starts.
pub(crate) fn after(id: Uuid) -> Option<Uuid> {
    id.as_u128().checked_add(1).map(Uuid::from_u128)
}
