//! On SIGTERM a service finishes what it has begun, and exits with 0.

use e2e::{System, eventually};
use sqlx::AssertSqlSafe;
use tokio::net::TcpStream;

use super::Audience;

/// Stops `service` while `work` has it waiting for a lock on `table`, then starts it again.
async fn stop_during<T>(system: &System, service: &str, table: &str, work: impl Future<Output = T>) -> T {
    let db = system.database(service);
    let mut lock = db.begin().await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("lock {table} in share mode"))).execute(&mut *lock).await.unwrap();

    let stop = async {
        let waiters = "select exists (select from pg_locks where relation = $1::regclass and not granted)";
        let is_waiting = || async { sqlx::query_scalar(waiters).bind(table).fetch_one(&db).await.unwrap() };
        eventually(is_waiting, |is_waiting: &bool| *is_waiting).await;
        let (said, ()) = tokio::join!(system.stop(service), async {
            for url in system.about["public"][service].as_array().unwrap() {
                let address = url.as_str().unwrap().trim_start_matches("http://");
                eventually(|| TcpStream::connect(address), Result::is_err).await.unwrap_err();
            }
            lock.rollback().await.unwrap();
        });
        assert_eq!(said.matches("exit status: 0").count(), 2, "{said}");
    };
    let (outcome, ()) = tokio::join!(work, stop);
    system.start(service).await;
    outcome
}

#[tokio::test]
async fn a_request_in_flight_is_answered() {
    let system = System::exclusive().await;
    let audience = Audience::gather(&system).await;

    let episode = stop_during(&system, "podcasts", "episodes", audience.publish()).await;

    audience.hears_once_of(&system, &episode).await;
    audience.author.get(&format!("/podcasts-svc/episodes/{episode}")).await.expect(200);
}

#[tokio::test]
async fn an_event_in_hand_takes_effect_once() {
    let system = System::exclusive().await;
    let audience = Audience::gather(&system).await;
    system.settled().await;

    let episode = stop_during(&system, "notifications", "notifications", audience.publish()).await;

    audience.hears_once_of(&system, &episode).await;
}

#[tokio::test]
async fn every_service_exits_with_0() {
    let system = System::exclusive().await;
    for service in system.about["public"].as_object().unwrap().keys() {
        let said = system.stop(service).await;
        assert!(said.lines().all(|line| line.ends_with("(exit status: 0)")), "{said}");
        system.start(service).await;
    }
}
