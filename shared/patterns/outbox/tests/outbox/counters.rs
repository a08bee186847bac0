//! The tests' business: counters that announce each step. Kafka is right if it tells the same story as the table.

use std::collections::{BTreeMap, HashMap};

use events::{Envelope, Event};
use outbox::Outbox;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

pub use pg::Tx;

#[derive(Debug, Serialize, Deserialize)]
pub struct Counted {
    pub counter: String,
    pub count: i64,
    pub padding: String,
}

impl Event for Counted {
    const TYPE: &'static str = "test.counted.v1";
    const TOPIC: &'static str = "counts";

    fn key(&self) -> String {
        self.counter.clone()
    }
}

/// Adds `steps` to a counter, and returns an event for each.
pub async fn step(tx: &mut Tx, counter: &str, steps: i64) -> sqlx::Result<Vec<Counted>> {
    let add = sqlx::query_scalar(
        "insert into counters values ($1, $2)
         on conflict (name) do update set count = counters.count + $2 returning count",
    );
    let last: i64 = add.bind(counter).bind(steps).fetch_one(&mut **tx).await?;
    let event = |count| Counted { counter: counter.to_owned(), count, padding: String::new() };
    Ok((last - steps + 1..=last).map(event).collect())
}

/// Counts and publishes, and leaves the transaction open.
pub async fn begin(pool: &PgPool, outbox: &Outbox, counter: &str, steps: i64) -> anyhow::Result<Tx> {
    let mut tx = pool.begin().await?;
    let events = step(&mut tx, counter, steps).await?;
    outbox.publish_all(&mut tx, &events).await?;
    Ok(tx)
}

/// Where Kafka and the table disagree. The default is that they don't.
#[derive(Debug, Default, PartialEq)]
pub struct Faults {
    /// Committed, but not in Kafka.
    pub lost: usize,
    /// In Kafka, but never committed. A repeat under a new id counts too, since no consumer could spot it.
    pub invented: usize,
    /// First copies that came after a later event of their key.
    pub overtaken: usize,
}

pub fn compare(committed: &BTreeMap<String, i64>, records: &[OwnedMessage]) -> Faults {
    let mut faults = Faults { lost: committed.values().sum::<i64>() as usize, ..Faults::default() };
    let (mut ids, mut highest) = (HashMap::new(), HashMap::new());
    for record in records {
        let Envelope { id, data: Counted { counter, count, .. }, .. } = open(record);
        if count > committed.get(&counter).copied().unwrap_or(0) {
            faults.invented += 1;
        } else if let Some(first) = ids.get(&(counter.clone(), count)) {
            faults.invented += usize::from(*first != id);
        } else {
            faults.lost -= 1;
            let highest = highest.entry(counter.clone()).or_insert(0);
            faults.overtaken += usize::from(count < *highest);
            *highest = count.max(*highest);
            ids.insert((counter, count), id);
        }
    }
    faults
}

pub fn open(record: &OwnedMessage) -> Envelope<Counted> {
    serde_json::from_slice(record.payload().unwrap()).unwrap()
}
