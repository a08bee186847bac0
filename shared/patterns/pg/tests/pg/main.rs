//! The migrator against a real PostgreSQL, through a pool with short timeouts.

use pg::migrator;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{PgPool, SqlSafeStr};
use testkit::{Database, eventually};

const TIMEOUT: &str = "500ms";
const CREATE: &str = "create table parcels (id bigint)";

/// It has one connection, so the next query gets whichever one the migrator gives back.
fn pool_with_timeouts(db: &Database) -> PgPool {
    let options: PgConnectOptions = db.url.parse().unwrap();
    let options = options.options([("statement_timeout", TIMEOUT), ("lock_timeout", TIMEOUT)]);
    PgPoolOptions::new().max_connections(1).connect_lazy_with(options)
}

fn migrations(scripts: &[&'static str]) -> Migrator {
    let migration = |(version, sql): (i64, &&'static str)| {
        Migration::new(version, "test".into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    Migrator::with_migrations((1..).zip(scripts).map(migration).collect())
}

#[tokio::test]
async fn a_migration_may_outlast_the_statement_timeout() {
    let db = Database::new().await;
    let (pool, slow) = (pool_with_timeouts(&db), "select pg_sleep(1)");
    assert!(pg::is_database_outage(&sqlx::query(slow).execute(&pool).await.unwrap_err()));

    migrator::run(&pool, migrations(&[slow])).await.unwrap();
}

#[tokio::test]
async fn a_second_replica_waits_for_the_first_beyond_the_lock_timeout() {
    let db = Database::new().await;
    // The migration cannot end while this transaction is open.
    let mut blocker = db.pool.begin().await.unwrap();
    sqlx::query("select pg_advisory_xact_lock(1)").execute(&mut *blocker).await.unwrap();
    let replica = || {
        let pool = pool_with_timeouts(&db);
        tokio::spawn(async move {
            migrator::run(&pool, migrations(&["select pg_advisory_xact_lock(1)", CREATE])).await
        })
    };
    let replicas = [replica(), replica()];

    let long_waits = || async {
        let count = sqlx::query_scalar::<_, i64>(
            "select count(*) from pg_stat_activity
             where datname = current_database() and wait_event = 'advisory' and query_start < now() - interval '1s'",
        );
        count.fetch_one(&db.pool).await.unwrap()
    };
    eventually(long_waits, |count| *count == 2 || replicas.iter().any(|replica| replica.is_finished())).await;
    blocker.commit().await.unwrap();

    for replica in replicas {
        replica.await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn an_older_build_starts_on_a_newer_schema() {
    let db = Database::new().await;
    migrator::run(&db.pool, migrations(&[CREATE, "alter table parcels add grams integer"])).await.unwrap();

    migrator::run(&db.pool, migrations(&[CREATE])).await.unwrap();
}

#[tokio::test]
async fn no_connection_without_timeouts_returns_to_the_pool() {
    let db = Database::new().await;
    let pool = pool_with_timeouts(&db);
    for (script, succeeds) in [("not even SQL", false), (CREATE, true)] {
        assert_eq!(migrator::run(&pool, migrations(&[script])).await.is_ok(), succeeds);

        let timeouts =
            sqlx::query_as("select current_setting('statement_timeout'), current_setting('lock_timeout')");
        let timeouts: (String, String) = timeouts.fetch_one(&pool).await.unwrap();
        assert_eq!(timeouts, (TIMEOUT.to_owned(), TIMEOUT.to_owned()));
    }
}

#[tokio::test]
async fn a_librarys_migration_does_not_clash_with_the_services_of_the_same_number() {
    let db = Database::new().await;
    migrator::run(&db.pool, migrations(&[CREATE])).await.unwrap();

    let library = migrator::recorded_in("_library_migrations", migrations(&["create table library ()"]));
    migrator::run(&db.pool, library).await.unwrap();
    sqlx::query("select from library, parcels").execute(&db.pool).await.unwrap();
}
