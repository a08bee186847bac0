//! A database with an outbox, a topic of its own, and ways to load and watch them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use outbox::{Outbox, Relay};
use rdkafka::message::OwnedMessage;
use sqlx::postgres::PgRow;
use sqlx::{FromRow, PgPool};
use testkit::{Database, Kafka, eventually};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::counters::{self, Counted, Faults, Tx};

/// Which relay.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Table,
    Log,
}

pub struct Rig {
    pub db: Database,
    pub kafka: Kafka,
    pub outbox: Outbox,
    pub topic: String,
}

/// A relay, or a crowd of writers.
pub struct Running {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Running {
    fn spawn<F: Future<Output = ()> + Send + 'static>(run: impl FnOnce(CancellationToken) -> F) -> Self {
        let stop = CancellationToken::new();
        Self { task: tokio::spawn(run(stop.clone())), stop }
    }

    pub fn relay(relay: &Relay) -> Self {
        let relay = relay.clone();
        Self::spawn(|stop| async move { relay.run(stop).await })
    }

    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }

    /// Ends it wherever it is, with no chance to finish anything.
    pub async fn kill(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}

impl Rig {
    pub async fn new() -> Self {
        let (db, kafka) = tokio::join!(Database::new(), Kafka::shared());
        Self::on(db, kafka).await
    }

    pub async fn on(db: Database, kafka: Kafka) -> Self {
        outbox::migrate(&db.pool).await.unwrap();
        // An event's topic is a constant, so a trigger gives each test its own.
        let setup = sqlx::raw_sql(
            "create table counters (name text primary key, count bigint not null);
             create function own_topic() returns trigger language plpgsql as
                 $$ begin new.topic = new.topic || '-' || current_database(); return new; end $$;
             create trigger own_topic before insert on outbox for each row execute function own_topic()",
        );
        setup.execute(&db.pool).await.unwrap();
        let topic = sqlx::query_scalar("select 'counts-' || current_database()").fetch_one(&db.pool);
        let topic: String = topic.await.unwrap();
        kafka.create_topic(&topic, 3).await;
        Self { db, kafka, outbox: Outbox::new("/counters").publishes::<Counted>(), topic }
    }

    pub async fn relay(&self, reading: Reading) -> Relay {
        self.relay_at(reading, &self.db.url).await
    }

    pub async fn relay_at(&self, reading: Reading, url: &str) -> Relay {
        let relay = self.outbox.relay(&PgPool::connect_lazy(url).unwrap(), &self.kafka.config());
        match reading {
            Reading::Table => relay,
            Reading::Log => relay.with_cdc(url).await.unwrap(),
        }
    }

    pub async fn start(&self, reading: Reading) -> Running {
        let running = Running::relay(&self.relay(reading).await);
        self.ready(reading).await;
        running
    }

    /// Waits for a leader. A CDC relay polls at first, and its slot moves only once it reads the log.
    pub async fn ready(&self, reading: Reading) {
        self.leader_after(0).await;
        if reading == Reading::Log {
            let mut earlier = self.slot().await;
            let look = || async {
                sqlx::query("select pg_logical_emit_message(true, 'test', '')")
                    .execute(&self.db.pool)
                    .await
                    .unwrap();
                self.slot().await
            };
            let moved = |slot: &(String, i64)| {
                let (name, confirmed) = std::mem::replace(&mut earlier, slot.clone());
                slot.0 == name && slot.1 > confirmed
            };
            eventually(look, moved).await;
        }
    }

    pub async fn ask<T: for<'r> FromRow<'r, PgRow> + Send + Unpin>(&self, sql: &'static str) -> Vec<T> {
        sqlx::query_as(sql).fetch_all(&self.db.pool).await.unwrap()
    }

    /// Waits until the lock is held by a session other than `earlier`, and returns its process id.
    pub async fn leader_after(&self, earlier: i32) -> i32 {
        let holders = "select pid from pg_locks join pg_database on oid = database
                       where locktype = 'advisory' and datname = current_database()";
        eventually(|| self.ask::<(i32,)>(holders), |pids| matches!(pids[..], [(pid,)] if pid != earlier))
            .await[0]
            .0
    }

    /// Each slot's name, and how far it is confirmed: 0 while it is being made.
    pub async fn slots(&self) -> Vec<(String, i64)> {
        self.ask(
            "select slot_name::text, coalesce(confirmed_flush_lsn - '0/0', 0)::int8
             from pg_replication_slots where database = current_database()",
        )
        .await
    }

    /// Waits until there is exactly one slot.
    pub async fn slot(&self) -> (String, i64) {
        eventually(|| self.slots(), |slots| matches!(slots[..], [(_, 1..)])).await.remove(0)
    }

    pub async fn begin(&self, counter: &str, steps: i64) -> Tx {
        counters::begin(&self.db.pool, &self.outbox, counter, steps).await.unwrap()
    }

    pub async fn count(&self, counter: &str, steps: i64) {
        self.begin(counter, steps).await.commit().await.unwrap();
    }

    /// Writers that race for a few keys, commit out of order, roll some work back, and outlast outages.
    pub fn write_steadily(&self) -> Running {
        let (pool, outbox) = (self.db.pool.clone(), self.outbox.clone());
        Running::spawn(|stop| async move {
            let write = async |seed| {
                let mut random = fastrand::Rng::with_seed(seed);
                while !stop.is_cancelled() {
                    let tx =
                        counters::begin(&pool, &outbox, &random.u8(..6).to_string(), random.i64(1..4)).await;
                    tokio::time::sleep(Duration::from_millis(random.u64(..20))).await;
                    if let Ok(tx) = tx {
                        let _ = if random.u8(..5) == 0 { tx.rollback().await } else { tx.commit().await };
                    }
                }
            };
            join_all([write(1), write(2), write(3), write(4)]).await;
        })
    }

    /// Waits until `events` more have been committed and relayed.
    pub async fn relayed_more(&self, events: i64) {
        let relayed = || async {
            let sql =
                "select (select coalesce(sum(count), 0) from counters)::int8 - (select count(*) from outbox)";
            self.ask::<(i64,)>(sql).await[0].0
        };
        let before = relayed().await;
        eventually(relayed, |now| *now >= before + events).await;
    }

    pub async fn depth(&self) -> i64 {
        outbox::backlog(&self.db.pool).await.unwrap().depth
    }

    pub async fn drained(&self) {
        eventually(|| self.depth(), |depth| *depth == 0).await;
    }

    pub async fn records(&self) -> Vec<OwnedMessage> {
        self.kafka.records(&self.topic).await
    }

    /// Waits for the outbox to empty, then compares Kafka with what was committed.
    pub async fn faults(&self) -> Faults {
        self.drained().await;
        let committed = BTreeMap::from_iter(self.ask("select name, count from counters").await);
        counters::compare(&committed, &self.records().await)
    }

    pub async fn assert_all_arrived(&self) {
        assert_eq!(self.faults().await, Faults::default());
    }
}
