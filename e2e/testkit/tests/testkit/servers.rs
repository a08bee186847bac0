//! The servers keep their data through a kill, and do not outlive their owner.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use rdkafka::Message;
use rdkafka::producer::{FutureProducer, FutureRecord};
use servers::{Process, Signals};
use testkit::{Kafka, Postgres, Scratch, eventually};

#[tokio::test]
async fn postgres_keeps_a_commit_through_a_kill() {
    let postgres = Postgres::private(&[]).await;
    let db = postgres.database().await;
    sqlx::raw_sql("create table songs as select lower('ПЕСНЯ') as title").execute(&db.pool).await.unwrap();

    postgres.kill().await;
    postgres.start().await;

    let title: String = sqlx::query_scalar("select title from songs").fetch_one(&db.pool).await.unwrap();
    assert_eq!(title, "песня");
}

#[tokio::test]
async fn postgres_starts_although_another_process_now_has_the_id_that_it_was_killed_under() {
    let (postgres, other) = (Postgres::private(&[]).await, Postgres::private(&[]).await);
    let lock_file = |postgres: &Postgres| postgres.folder().join("data/postmaster.pid");
    let id_of =
        |postgres| fs::read_to_string(lock_file(postgres)).unwrap().lines().next().unwrap().to_owned();

    postgres.kill().await;
    let stale =
        fs::read_to_string(lock_file(&postgres)).unwrap().replacen(&id_of(&postgres), &id_of(&other), 1);
    fs::write(lock_file(&postgres), stale).unwrap();
    postgres.start().await;

    assert_ne!(id_of(&postgres), id_of(&other));
}

#[tokio::test]
async fn kafka_keeps_an_acknowledged_record_through_a_kill() {
    let kafka = Kafka::private().await;
    kafka.create_topic("songs", 3).await;
    let producer: FutureProducer = kafka.config().create().unwrap();
    producer.send(FutureRecord::to("songs").key("key").payload("song"), Duration::ZERO).await.unwrap();

    kafka.kill().await;
    kafka.start().await;

    let records = kafka.records("songs").await;
    assert_eq!(records.iter().map(Message::payload).collect::<Vec<_>>(), [Some(&b"song"[..])]);
}

/// The test runs itself a second time, as the owner that gets killed.
#[tokio::test]
async fn a_killed_owner_leaves_no_process_and_no_folder() {
    if std::env::var_os("BE_THE_OWNER").is_some() {
        let scratch = Scratch::new();
        let mut sleep = Command::new("sleep");
        sleep.arg("600");
        let process =
            Process::spawn("sleep", sleep, &scratch.path().join("log"), Signals::default()).unwrap();
        eprintln!("{} {}", process.id(), scratch.path().display());
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let mut owner = Command::new(std::env::current_exe().unwrap())
        .args(["a_killed_owner", "--nocapture"])
        .env("BE_THE_OWNER", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(owner.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let (id, folder) = line.split_once(' ').unwrap();
    let what_is_left = || async {
        let state = Command::new("ps").args(["-o", "stat=", "-p", id]).output().unwrap().stdout;
        (state.first().is_some_and(|state| *state != b'Z'), std::fs::exists(folder).unwrap())
    };
    assert_eq!(what_is_left().await, (true, true));

    owner.kill().unwrap();
    owner.wait().unwrap();

    eventually(what_is_left, |left| *left == (false, false)).await;
}
