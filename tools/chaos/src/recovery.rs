//! How long the system takes, after a fault, to serve again and to finish the work that had piled up.

use std::time::{Duration, Instant};

use chrono::Utc;
use e2e::{System, User};
use futures::future::join_all;
use serde_json::json;
use sqlx::PgPool;
use uuid::Uuid;

use crate::calls::{Session, retry, send_until_final};
use crate::kafka::ConsumerGroup;

/// The tables in which work waits outside Kafka, each with a count of the work that is older than `$1`.
const QUEUES: [(&str, &str); 3] = [
    ("outbox", "select count(*) from outbox where created_at < $1"),
    ("sagas", "select count(*) from sagas where due_at is not null and started_at < $1"),
    ("fan_outs", "select count(*) from fan_outs where created_at < $1"),
];

pub struct Recovery {
    pub took: Duration,
    /// The part that recovered last, such as "consumer history".
    pub last: String,
}

/// A user who writes to every service.
pub struct Probe {
    session: Session,
    show: String,
    artist: String,
    track: String,
    queues: Vec<Queue>,
}

/// One of [`QUEUES`], in a service that has its table.
struct Queue {
    name: String,
    database: PgPool,
    count_older: &'static str,
}

impl Probe {
    pub async fn new(system: &System) -> Self {
        let user = User::sign_up(&system.anonymous(), "Probe").await;
        let (show, artist) = (user.create_show("Probe", 0).await, user.create_artist("Probe").await);
        let track = user.publish_track(&artist).await;
        let mut queues = Vec::new();
        for service in system::services().iter().filter(|service| service.database) {
            for (table, count_older) in QUEUES {
                let database = system.database(service.name);
                let exists = sqlx::query_scalar("select to_regclass($1) is not null").bind(table);
                if exists.fetch_one(&database).await.expect("a database that answers") {
                    let name = format!("the {table} of {}", service.name);
                    queues.push(Queue { name, database, count_older });
                }
            }
        }
        Self { session: Session::of(&user), show, artist, track, queues }
    }

    /// Measures the time from now until every part has recovered, so call it the moment a fault ends.
    pub async fn recovery(&self, groups: &[ConsumerGroup]) -> Recovery {
        let ended = Instant::now();
        let (served, drained, read) = tokio::join!(
            self.serving(ended),
            self.drained(ended),
            join_all(groups.iter().map(async |group| {
                group.catch_up().await;
                Recovery { took: ended.elapsed(), last: format!("consumer {}", group.name) }
            }))
        );
        let parts = served.into_iter().chain(drained).chain(read);
        parts.max_by_key(|part| part.took).expect("something was waited for")
    }

    /// Waits until every service has accepted a write through the gateway.
    async fn serving(&self, ended: Instant) -> Vec<Recovery> {
        let Self { show, artist, track, .. } = self;
        let (client, id) = (self.session.client().await, Uuid::new_v4().to_string());
        let card = json!({ "amount": 100, "payment_method": "pm_card_visa" });
        let writes = [
            ("a play", 202, client.post("/plays", json!({ "id": id, "track_id": track }))),
            ("a show's edit", 200, client.patch(&format!("/shows/{show}"), json!({ "description": id }))),
            ("an artist's edit", 200, client.patch(&format!("/artists/{artist}"), json!({ "bio": id }))),
            ("a follow", 204, client.put(&format!("/notifications-svc/follows/shows/{show}"))),
            ("a top-up", 201, client.post("/payments-svc/top-ups", card).key(&id)),
        ];
        let served = writes.map(async |(what, status, call)| {
            // A top-up gets 202 until the card is charged.
            let not_yet: &[u16] = if status == 201 { &[202] } else { &[] };
            send_until_final(not_yet, call).await.expect(status);
            Recovery { took: ended.elapsed(), last: what.into() }
        });
        join_all(served).await
    }

    /// Waits until each queue has finished the work that it holds now.
    async fn drained(&self, ended: Instant) -> Vec<Recovery> {
        let now = Utc::now();
        let drained = self.queues.iter().map(async |Queue { name, database, count_older }| {
            let is_empty = async || match sqlx::query_scalar(*count_older).bind(now).fetch_one(database).await
            {
                Ok(0_i64) => Ok(()),
                Ok(waiting) => Err(format!("{waiting} waiting")),
                Err(error) => Err(error.to_string()),
            };
            retry(name, is_empty).await;
            Recovery { took: ended.elapsed(), last: name.clone() }
        });
        join_all(drained).await
    }
}
