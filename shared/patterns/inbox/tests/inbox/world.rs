//! A topic, a database and a handler that misbehaves on request.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use events::{Cause, Envelope, Event};
use futures::future::join_all;
use inbox::dead_letters::{self, DeadLetter};
use inbox::{Backlog, Inbox, Tx};
use rdkafka::producer::FutureProducer;
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};
use testkit::{Database, Kafka, KafkaProxy, eventually};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Three attempts, with short waits between them.
pub const DELAYS: [Duration; 2] = [Duration::from_millis(20); 2];

/// A [`World`] with a topic of its own. An event's topic is a constant, so each needs a type.
macro_rules! world {
    ($topic:literal, partitions: $partitions:literal) => {
        world!($topic, partitions: $partitions, on: testkit::Kafka::shared().await)
    };
    ($topic:literal, partitions: $partitions:literal, on: $kafka:expr) => {{
        struct Own;
        impl $crate::world::Topic for Own {
            const NAME: &str = $topic;
        }
        $crate::world::World::<Own>::new($kafka, $partitions).await
    }};
}

pub trait Topic: Send + Sync + 'static {
    const NAME: &str;
}

/// An event called, say, `a2`: the second of key `a`. Its name is its id too.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Step<T> {
    pub name: String,
    #[serde(skip)]
    topic: PhantomData<T>,
}

impl<T: Topic> Event for Step<T> {
    const TYPE: &str = "test.step.v1";
    const TOPIC: &str = T::NAME;

    fn key(&self) -> String {
        key_of(&self.name).to_owned()
    }
}

pub fn key_of(name: &str) -> &str {
    name.trim_end_matches(|last: char| last.is_ascii_digit())
}

/// What the handler does after it has written a step's effect.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    Fails,
    FailsTimes(usize),
    Panics,
    Hangs,
    TimesOut,
    /// The error of a transaction that stood idle, without the wait.
    IdlesTooLong,
    MeetsOutage,
    SwallowsAnError,
}

#[derive(Debug, thiserror::Error)]
#[error("the warehouse is down")]
pub struct Outage;

#[derive(Clone, Default)]
pub struct Script {
    troubles: Arc<Mutex<HashMap<String, Trouble>>>,
    calls: Arc<Mutex<HashMap<String, usize>>>,
}

impl Script {
    pub fn set(&self, name: &str, trouble: Trouble) {
        self.troubles.lock().unwrap().insert(name.to_owned(), trouble);
    }

    pub fn fix(&self, name: &str) {
        self.troubles.lock().unwrap().remove(name);
    }

    pub async fn called(&self, name: &str, times: usize) {
        let calls = || async { self.calls.lock().unwrap().get(name).copied().unwrap_or(0) };
        eventually(calls, |calls| *calls >= times).await;
    }

    pub fn is_unused(&self) -> bool {
        self.calls.lock().unwrap().is_empty()
    }

    fn call(&self, name: &str) -> (Option<Trouble>, usize) {
        let trouble = self.troubles.lock().unwrap().get(name).copied();
        (
            trouble,
            *self.calls.lock().unwrap().entry(name.to_owned()).and_modify(|calls| *calls += 1).or_insert(1),
        )
    }
}

pub async fn handle<T>(tx: &mut Tx, script: &Script, event: Envelope<Step<T>>) -> Result<()> {
    let name = &event.data.name;
    take_effect(tx, name).await?;
    match script.call(name) {
        (Some(Trouble::Fails), _) => bail!("{name} is refused"),
        (Some(Trouble::FailsTimes(times)), call) if call <= times => bail!("{name} is refused for now"),
        (Some(Trouble::Panics), _) => panic!("{name} is too much"),
        (Some(Trouble::Hangs), _) => std::future::pending().await,
        (Some(Trouble::TimesOut), _) => {
            sqlx::query("set local statement_timeout = 50").execute(&mut **tx).await?;
            sqlx::query("select pg_sleep(60)").execute(&mut **tx).await?;
        }
        (Some(Trouble::IdlesTooLong), _) => {
            sqlx::query("do $$ begin raise sqlstate '25P03'; end $$").execute(&mut **tx).await?;
        }
        (Some(Trouble::MeetsOutage), _) => bail!(Outage),
        (Some(Trouble::SwallowsAnError), _) => drop(sqlx::query("select 1 / 0").execute(&mut **tx).await),
        (Some(Trouble::FailsTimes(_)) | None, _) => {}
    }
    Ok(())
}

pub async fn take_effect(db: &mut PgConnection, name: &str) -> sqlx::Result<()> {
    let effect = sqlx::query("insert into effects (name, cause) values ($1, $2)");
    effect.bind(name).bind(sqlx::types::Json(Cause::current())).execute(db).await.map(drop)
}

pub struct World<T> {
    pub db: Database,
    pub kafka: Kafka,
    pub script: Script,
    producer: FutureProducer,
    partitions: i32,
    topic: PhantomData<T>,
}

impl<T: Topic> World<T> {
    /// With no partitions, the topic is left for the test to make.
    pub async fn new(kafka: Kafka, partitions: i32) -> Self {
        let db = Database::new().await;
        inbox::migrate(&db.pool).await.unwrap();
        let effects = "create table effects (id bigserial, name text, cause jsonb)";
        sqlx::query(effects).execute(&db.pool).await.unwrap();
        if partitions > 0 {
            kafka.create_topic(T::NAME, partitions).await;
        }
        let producer = events::kafka::producer_settings(&kafka.config()).create().unwrap();
        Self {
            db,
            kafka,
            script: Script::default(),
            producer,
            partitions: partitions.max(1),
            topic: PhantomData,
        }
    }

    /// The same topic and script on another broker.
    pub async fn twin_on(&self, kafka: Kafka) -> Self {
        Self { script: self.script.clone(), ..Self::new(kafka, self.partitions).await }
    }

    pub async fn recreate_topic(&mut self) {
        self.kafka.recreate_topic(T::NAME, self.partitions).await;
        self.producer = events::kafka::producer_settings(&self.kafka.config()).create().unwrap();
    }

    pub fn topic(&self) -> &'static str {
        T::NAME
    }

    /// An inbox with no handler yet. Its name is the topic's, unless the test needs a second.
    pub fn bare_inbox(&self, name: &str, pool: &PgPool) -> Inbox<Script> {
        let inbox = Inbox::new(name, pool, &self.kafka.config(), self.script.clone());
        inbox.retry_after(&DELAYS).outage_when(|error| error.is::<Outage>())
    }

    pub fn inbox_on(&self, name: &str, pool: &PgPool) -> Inbox<Script> {
        self.bare_inbox(name, pool).on(handle::<T>)
    }

    /// An inbox with a script of its own, which shows what this one replica has handled.
    pub fn inbox_with(&self, script: &Script) -> Inbox<Script> {
        Inbox::new(T::NAME, &self.db.pool, &self.kafka.config(), script.clone()).on(handle::<T>)
    }

    pub fn inbox_through(&self, proxy: &KafkaProxy) -> Inbox<Script> {
        Inbox::new(T::NAME, &self.db.pool, &proxy.config(), self.script.clone()).on(handle::<T>)
    }

    pub fn inbox(&self) -> Inbox<Script> {
        self.inbox_on(T::NAME, &self.db.pool)
    }

    pub fn envelope(&self, name: &str) -> serde_json::Value {
        let step = Step::<T> { name: name.to_owned(), topic: PhantomData };
        serde_json::to_value(Envelope { id: name.to_owned(), ..Envelope::new("/tests", &step) }).unwrap()
    }

    /// Publishes in order. With two partitions, keys `b` and `d` go to the first, `a` and `c` to the second.
    pub async fn publish(&self, names: &[impl AsRef<str>]) {
        let sent = names.iter().map(AsRef::as_ref).map(|name| {
            let key = key_of(name);
            let partition = key.bytes().map(i32::from).sum::<i32>() % self.partitions;
            self.send(partition, key, self.envelope(name).to_string().as_bytes())
        });
        join_all(sent).await;
    }

    /// Queues a record at once, and returns a wait for its delivery.
    pub fn send(&self, partition: i32, key: &str, payload: &[u8]) -> impl Future<Output = ()> + use<T> {
        let record = events::kafka::record(T::NAME, key, payload).partition(partition);
        let delivery = self.producer.send_result(record).unwrap();
        async { delivery.await.unwrap().map(drop).unwrap() }
    }

    pub async fn effects(&self) -> Vec<String> {
        sqlx::query_scalar("select name from effects order by id").fetch_all(&self.db.pool).await.unwrap()
    }

    pub async fn effects_become(&self, expected: &[&str]) {
        let effects = eventually(|| self.effects(), |effects| effects.len() >= expected.len()).await;
        assert_eq!(effects, expected);
    }

    pub async fn backlog(&self) -> Backlog {
        inbox::backlog(&self.db.pool).await.unwrap()
    }

    /// Waits for so many dead letters, and returns them oldest first.
    pub async fn dead_letters(&self, count: usize) -> Vec<DeadLetter> {
        let list = || async { dead_letters::list(&self.db.pool, None, 100).await.unwrap() };
        eventually(list, |letters| letters.len() == count).await.into_iter().rev().collect()
    }

    pub async fn lag(&self) -> Option<i64> {
        inbox::lag(&self.kafka.config(), T::NAME, &[T::NAME]).await.ok().map(|lag| lag[0].events)
    }

    /// Waits until the group's offsets have passed all that was published.
    pub async fn caught_up(&self) {
        eventually(|| self.lag(), |lag| *lag == Some(0)).await;
    }
}

/// An inbox that runs.
pub struct Replica {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Replica {
    pub fn start(inbox: Inbox<Script>) -> Self {
        let stop = CancellationToken::new();
        let token = stop.clone();
        Self { stop, task: tokio::spawn(async move { inbox.run(token).await }) }
    }

    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }

    /// Ends it wherever it is, with its transactions open.
    pub async fn abort(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}
