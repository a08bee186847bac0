//! A query's reply, on a real database.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use sqlx::PgPool;
use testkit::{Database, Link, eventually};
use tower::ServiceExt;

async fn open(routes: Router, name: &str) -> Body {
    let request = Request::get(format!("/audit/{name}")).body(Body::empty()).unwrap();
    routes.oneshot(request).await.unwrap().into_body()
}

/// The reply's lines, without the heartbeats.
async fn read(body: Body) -> Vec<String> {
    let text = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
    text.lines().filter(|line| *line != r#""heartbeat""#).map(String::from).collect()
}

async fn ask(db: &PgPool, sql: &'static str) -> Body {
    open(facts::routes(db, &[("query", sql)]), "query").await
}

const ENDLESS: &str = "select 1, 2 from pg_sleep(3600)";

async fn await_sleepers(db: &PgPool, count: i64) {
    let sql =
        "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()";
    eventually(async || sqlx::query_scalar(sql).fetch_one(db).await.unwrap(), |seen: &i64| *seen == count)
        .await;
}

#[tokio::test]
async fn facts_come_sorted_by_their_bytes_and_a_doubled_row_shows() {
    let db = Database::new().await;
    assert_eq!(
        read(ask(&db.pool, "values ('a', 1), ('B', 2), ('a', 1)").await).await,
        [r#"{"fact":{"id":"B","text":"2"}}"#, r#"{"fact":{"id":"a","text":"1 and 1"}}"#, r#""end""#]
    );
}

#[tokio::test]
async fn a_query_cannot_write() {
    let db = Database::new().await;
    sqlx::raw_sql("create sequence numbers").execute(&db.pool).await.unwrap();
    let lines = read(ask(&db.pool, "select nextval('numbers'), 1").await).await;
    assert!(lines[0].starts_with(r#"{"failed""#) && lines[0].contains("read-only"), "{lines:?}");
}

#[tokio::test]
async fn a_common_query_finds_nothing_without_its_table_and_the_rows_with_it() {
    let db = Database::new().await;
    let open_sagas = async || read(open(facts::common_routes(&db.pool), "open-sagas").await).await;
    assert_eq!(open_sagas().await, [r#""end""#]);
    sqlx::raw_sql("create table sagas as select 1 as id, 'stuck' as state").execute(&db.pool).await.unwrap();
    assert_eq!(open_sagas().await, [r#"{"fact":{"id":"1","text":"stuck"}}"#, r#""end""#]);
}

#[tokio::test]
async fn a_query_is_cancelled_when_its_reader_goes() {
    let db = Database::new().await;
    let reply = ask(&db.pool, ENDLESS).await;
    await_sleepers(&db.pool, 1).await;
    drop(reply);
    await_sleepers(&db.pool, 0).await;
}

#[tokio::test]
async fn a_database_that_falls_silent_fails_the_query() {
    let db = Database::new().await;
    let link = Link::to(db.address()).await;
    let reply = ask(&PgPool::connect_lazy(&db.through(&link)).unwrap(), ENDLESS).await;
    await_sleepers(&db.pool, 1).await;
    link.freeze();
    assert_eq!(read(reply).await, [r#"{"failed":"the database does not answer"}"#]);
}
