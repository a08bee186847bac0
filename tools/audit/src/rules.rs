//! The shapes that a check's rules take, and how each is applied. Rows are streamed, never collected.

use anyhow::{Context, Result};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use sqlx::{AssertSqlSafe, Connection, FromRow, PgConnection};

use super::findings::Findings;
use super::{console, events};
use crate::Databases;
use operator::Client;

/// Each query selects two columns: the id of a thing, and a fact about it.
pub enum Rule {
    /// The query finds nothing in the database of any of these services.
    None { of: &'static str, services: &'static [&'static str], sql: &'static str },
    /// Both sides know the same things, and the same fact about each.
    Agree { on: &'static str, sides: [Side; 2] },
    /// The monolith and the service hold the same records.
    SlicesMatch,
    /// Each event that went into an outbox is in the inbox of each of its consumers.
    EventsArrived,
}

pub struct Side {
    /// What a finding calls this side.
    pub name: &'static str,
    pub service: &'static str,
    pub sql: &'static str,
}

#[derive(FromRow)]
struct Fact {
    id: String,
    fact: String,
}

impl Rule {
    pub async fn apply(&self, urls: &Databases, admin: &Client, findings: &mut Findings) -> Result<()> {
        match self {
            Self::None { of, services, sql } => {
                for service in *services {
                    let mut database = connect(urls, service).await?;
                    let mut found = facts(&mut database, sql);
                    while let Some(Fact { id, fact }) = found.try_next().await? {
                        findings.add(format!("{of} {id}: {fact}, in {service}"));
                    }
                }
                Ok(())
            }
            Self::Agree { on, sides } => compare(on, sides, urls, findings).await,
            Self::SlicesMatch => console::compare_slices(admin, findings).await,
            Self::EventsArrived => events::find_lost(urls, admin, findings).await,
        }
    }
}

/// A merge join across two databases.
async fn compare(
    thing: &str,
    [left, right]: &[Side; 2],
    urls: &Databases,
    findings: &mut Findings,
) -> Result<()> {
    let mut databases = tokio::try_join!(connect(urls, left.service), connect(urls, right.service))?;
    let (mut lefts, mut rights) = (facts(&mut databases.0, left.sql), facts(&mut databases.1, right.sql));
    let mut heads = [lefts.try_next().await?, rights.try_next().await?];

    while let Some(id) = heads.iter().flatten().map(|head| &head.id).min().cloned() {
        let mut said = [None, None];
        for ((head, rest), said) in heads.iter_mut().zip([&mut lefts, &mut rights]).zip(&mut said) {
            if let Some(Fact { fact, .. }) = head.take_if(|head| head.id == id) {
                (*said, *head) = (Some(fact), rest.try_next().await?);
            }
        }
        if said[0] != said[1] {
            let [ours, theirs] = said.map(|fact| fact.unwrap_or("nothing".into()));
            findings.add(format!("{thing} {id}: {ours} in {}, but {theirs} in {}", left.name, right.name));
        }
    }
    Ok(())
}

/// One row for each id, in the order in which Rust sorts text. A doubled row shows as a doubled fact.
fn facts<'a>(database: &'a mut PgConnection, sql: &'static str) -> BoxStream<'a, sqlx::Result<Fact>> {
    let sorted = format!(
        r#"select id::text collate "C" as id, string_agg(fact::text, ' and ' order by fact::text) as fact
           from ({sql}) as facts (id, fact) group by 1 order by 1"#
    );
    sqlx::query_as(AssertSqlSafe(sorted)).fetch(database)
}

pub async fn connect(urls: &Databases, service: &str) -> Result<PgConnection> {
    let url = urls.get(service).with_context(|| format!("{service} has no database"))?;
    PgConnection::connect(url).await.with_context(|| format!("cannot connect to the database of {service}"))
}
