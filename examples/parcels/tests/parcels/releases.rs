//! The program itself, as a release stops and starts it.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use testkit::{Database, Kafka, Scratch, eventually};
use tokio::process::{Child, Command};
use uuid::Uuid;

struct Program {
    child: Child,
    /// It reserves the port.
    scratch: Scratch,
}

impl Program {
    /// Starts it, and waits until it has taken a parcel.
    async fn start(db: &Database) -> Self {
        let scratch = Scratch::new();
        let mut command = Command::new(env!("CARGO_BIN_EXE_parcels"));
        command.env("DATABASE_URL", &db.url).env("KAFKA", Kafka::shared().await.hosts());
        command.env("LISTEN", format!("127.0.0.1:{}", scratch.base_port()));
        let mut program =
            Self { child: command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap(), scratch };

        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("http://127.0.0.1:{}/parcels", program.scratch.base_port());
        let send = || http.post(&url).json(&json!({ "customer_id": Uuid::new_v4(), "grams": 1 })).send();
        let reply =
            eventually(send, |reply| reply.is_ok() || program.child.try_wait().unwrap().is_some()).await;
        assert_eq!(reply.expect("the program runs").status(), 200);
        program
    }

    async fn terminate(mut self) {
        kill(Pid::from_raw(self.child.id().unwrap().cast_signed()), Signal::SIGTERM).unwrap();
        let status = eventually(|| std::future::ready(self.child.try_wait().unwrap()), Option::is_some).await;
        assert_eq!(status.unwrap().code(), Some(0), "{status:?}");
    }
}

#[tokio::test]
async fn sigterm_stops_it_cleanly() {
    let db = Database::new().await;
    Program::start(&db).await.terminate().await;
}

#[tokio::test]
async fn it_starts_on_a_database_that_a_newer_build_has_migrated() {
    let db = Database::new().await;
    drop(Program::start(&db).await);
    let newer_build = sqlx::raw_sql(
        "alter table parcels add column insured boolean;
         insert into _sqlx_migrations values (9999, 'newer', now(), true, '', 0);
         insert into _outbox_migrations values (9999, 'newer', now(), true, '', 0);
         insert into _inbox_migrations values (9999, 'newer', now(), true, '', 0)",
    );
    newer_build.execute(&db.pool).await.unwrap();

    Program::start(&db).await;
}
