//! Our side: a stack of its own, and buyers who call musician as the gateway would.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::{Call, Client, System, id};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use server::headers::{GATEWAY_TOKEN, USER_ID};
use sqlx::PgPool;
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

use crate::frame::Runs;

pub const BUYERS: usize = 500;
const PRICE: i64 = 100;
const CONNECTIONS: usize = 32;
/// The arrival rate at which the time to an outcome is measured: well under what a laptop can take.
const STEADY_PER_SECOND: u64 = 50;
/// A run that takes longer than this has gone wrong.
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Shop {
    pub system: System,
    musician: Client,
    db: PgPool,
    seller: Uuid,
    buyers: Vec<Uuid>,
}

impl Shop {
    /// Notifications is left out: it is no part of the saga, and would write a mail for each order.
    pub async fn open() -> Self {
        let system = System::private(&["--no-demo", "--without", "notifications"], &[]).await;
        let public =
            |service: &str| Client::new(system.about["public"][service][0].as_str().unwrap_or_default());
        let (musician, payments, db) = (public("musician"), public("payments"), system.database("musician"));
        let buyers = (0..BUYERS).map(|_| Uuid::new_v4()).collect();
        let shop = Self { system, musician, db, seller: Uuid::new_v4(), buyers };

        let card = json!({ "amount": 99_999_999, "payment_method": "pm_card_visa" });
        let top_up =
            async |buyer: &Uuid| drop(shop.send(*buyer, payments.post("/top-ups", card.clone()), 201).await);
        stream::iter(&shop.buyers).for_each_concurrent(4, top_up).await;
        shop
    }

    /// Every buyer buys each of `releases` new releases. The time runs until the last order has completed.
    pub async fn orders_a_second(&self, releases: u64, limited: bool) -> Result<f64> {
        let mut orders = Vec::new();
        for _ in 0..releases {
            let release = self.publish(limited.then_some(BUYERS)).await;
            orders.extend(self.buyers.iter().map(|buyer| (*buyer, release.clone())));
        }
        let started = Instant::now();
        let placing = stream::iter(&orders).map(|(buyer, release)| self.order(*buyer, release));
        let placed: Vec<Uuid> = placing.buffer_unordered(CONNECTIONS).collect().await;
        self.completed(&placed, Duration::from_millis(20)).await?;
        Ok(placed.len() as f64 / started.elapsed().as_secs_f64())
    }

    /// Each time runs from when the order was due to be sent, so that a stall cannot hide.
    pub async fn milliseconds_to_outcome(&self, seconds: u64) -> Result<Runs> {
        let release = self.publish(Some(BUYERS)).await;
        let (started, gap) = (Instant::now(), Duration::from_secs(1) / STEADY_PER_SECOND as u32);
        let buyers = self.buyers.iter().zip(0..(seconds * STEADY_PER_SECOND) as u32);
        let waits = buyers.map(async |(buyer, turn)| {
            let due = started + gap * turn;
            sleep_until(due).await;
            self.completed(&[self.order(*buyer, &release).await], Duration::from_millis(1)).await?;
            anyhow::Ok(due.elapsed().as_secs_f64() * 1000.0)
        });
        Ok(Runs(try_join_all(waits).await?))
    }

    pub async fn publish(&self, copies: Option<usize>) -> String {
        let artist =
            self.send(self.seller, self.musician.post("/artists", json!({ "name": "Bench" })), 201).await;
        let tracks = [json!({ "title": "Bench", "duration_seconds": 180 })];
        let release = json!({ "title": "Bench", "price": PRICE, "copies": copies, "tracks": tracks });
        let publish = self.musician.post(&format!("/artists/{}/releases", id(&artist)), release);
        id(&self.send(self.seller, publish, 201).await)
    }

    async fn order(&self, buyer: Uuid, release: &str) -> Uuid {
        let order =
            self.send(buyer, self.musician.post("/orders", json!({ "release_id": release })), 202).await;
        id(&order).parse().unwrap_or_default()
    }

    /// Waits until these orders have ended, and fails unless each has completed.
    async fn completed(&self, orders: &[Uuid], look_every: Duration) -> Result<()> {
        let started = Instant::now();
        let open = "select exists (select from sagas where due_at is not null and id between $1 and $2)";
        let (first, last) = (orders.iter().min(), orders.iter().max());
        while sqlx::query_scalar(open).bind(first).bind(last).fetch_one(&self.db).await? {
            ensure!(started.elapsed() < TIMEOUT, "some orders never ended");
            sleep(look_every).await;
        }
        let count =
            sqlx::query_scalar("select count(*) from orders where id = any($1) and status = 'completed'");
        let completed: i64 = count.bind(orders).fetch_one(&self.db).await?;
        ensure!(completed == orders.len() as i64, "only {completed} of {} orders completed", orders.len());
        Ok(())
    }

    async fn send(&self, user: Uuid, call: Call, status: u16) -> Value {
        let call = call
            .header(GATEWAY_TOKEN.as_str(), self.system.about["gateway_token"].as_str().unwrap_or_default());
        call.header(USER_ID.as_str(), &user.to_string()).key(&Uuid::new_v4().to_string()).await.expect(status)
    }
}
