//! Runs a query for as long as it takes, and streams its rows.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::Line;

const HEARTBEAT_PERIOD: Duration = Duration::from_secs(5);
/// For connecting, and for asking whether the query still runs. The query itself has no limit.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);
/// The most rows that are held in memory. A slow reader slows the query down.
const BUFFERED_LINES: usize = 1000;
/// Lifts the pool's timeouts, which suit requests and not a scan of every play. The last setting makes PostgreSQL
/// cancel the query once we have hung up.
const SESSION: &str =
    "set default_transaction_read_only = on; set statement_timeout = 0; set lock_timeout = 0;
                       set client_connection_check_interval = '5s'";

/// Each query has a connection outside the pool, so that it holds up no request. One audit runs two at once.
static CONNECTIONS: Semaphore = Semaphore::const_new(2);

pub fn reply(db: PgPool, name: &'static str, sql: &'static str, if_table: Option<&'static str>) -> Response {
    let (lines, mut receiver) = mpsc::channel(BUFFERED_LINES);
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = run(&db, sql, if_table, &lines) => outcome,
            () = send_heartbeats(&lines) => return,
        };
        let last = outcome.inspect_err(|error| warn!("the audit's query {name} failed: {error:#}"));
        let _ = lines.send(last.map_or_else(|error| Line::Failed(error.to_string()), |()| Line::End)).await;
    });
    let chunks = stream::poll_fn(move |context| receiver.poll_recv(context)).ready_chunks(BUFFERED_LINES);
    let encode = |lines: Vec<Line>| -> serde_json::Result<String> {
        lines.iter().map(|line| Ok(serde_json::to_string(line)? + "\n")).collect()
    };
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks.map(encode))).into_response()
}

/// Returns once the reader has gone.
async fn send_heartbeats(lines: &mpsc::Sender<Line>) {
    while lines.send(Line::Heartbeat).await.is_ok() {
        sleep(HEARTBEAT_PERIOD).await;
    }
}

async fn run(db: &PgPool, sql: &str, if_table: Option<&str>, lines: &mpsc::Sender<Line>) -> Result<()> {
    let _permit = CONNECTIONS.acquire().await?;
    let connect = async {
        let mut connection = PgConnection::connect_with(&db.connect_options()).await?;
        sqlx::raw_sql(SESSION).execute(&mut connection).await?;
        let about =
            sqlx::query_as("select pg_backend_pid(), $1::text is null or to_regclass($1) is not null");
        sqlx::Result::Ok((about.bind(if_table).fetch_one(&mut connection).await?, connection))
    };
    let ((backend, has_table), mut connection) = within_timeout(connect).await?;
    if has_table {
        tokio::select! {
            sent = send_facts(&mut connection, sql, lines) => sent?,
            Err(error) = watch_backend(db, backend) => return Err(error),
        }
    }
    let _ = within_timeout(connection.close()).await;
    Ok(())
}

async fn send_facts(connection: &mut PgConnection, sql: &str, lines: &mpsc::Sender<Line>) -> Result<()> {
    // The collation "C" sorts as Rust compares strings, whatever the database's locale.
    let sorted = format!(
        r#"select id::text collate "C" as id, string_agg(fact::text, ' and ' order by fact::text) as text
           from ({sql}) as facts (id, fact) group by 1 order by 1"#
    );
    let mut facts = sqlx::query_as(AssertSqlSafe(sorted)).fetch(connection);
    while let Some(fact) = facts.try_next().await? {
        lines.send(Line::Fact(fact)).await.ok().context("the reader has gone")?;
    }
    Ok(())
}

/// A slow query and a dead server are both silent. This tells them apart, by asking over another connection.
async fn watch_backend(db: &PgPool, backend: i32) -> Result<Infallible> {
    loop {
        sleep(HEARTBEAT_PERIOD).await;
        let exists = sqlx::query_scalar("select exists (select from pg_stat_activity where pid = $1)");
        let is_alive: bool = within_timeout(exists.bind(backend).fetch_one(db)).await?;
        ensure!(is_alive, "the connection to the database is lost");
    }
}

async fn within_timeout<T>(call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(timeout(DATABASE_TIMEOUT, call).await.context("the database does not answer")??)
}
