//! A buyer tops up, orders and subscribes, and repeats each request under its key until it is answered.

use std::collections::HashSet;

use e2e::{Client, User, id};
use fastrand::Rng;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Market, column, one_of_newest};
use crate::Record;
use crate::calls::{Session, send_until_answered, send_until_final};
use crate::record::once_each;

const DECLINED: &str = "pm_card_chargeDeclined";
/// Test cards that fail in some way. `pm_card_failsBeforeCharge` is left out: its top-up stays pending for two days.
const FAILING_CARDS: [&str; 4] =
    [DECLINED, "pm_card_dropsConnection", "pm_card_failsAfterCharge", "pm_card_stalls"];

pub struct Buyer {
    session: Session,
    rng: Rng,
    paid_in: i64,
    shows_tried: HashSet<String>,
    top_ups: Record,
    orders: Record,
    /// Each is recorded under its show's id.
    subscriptions: Record,
}

impl Buyer {
    pub async fn new(gateway: &Client, rng: Rng) -> Self {
        let session = Session::of(&User::sign_up(gateway, "Buyer").await);
        let (top_ups, orders, subscriptions) = Default::default();
        Self { session, rng, paid_in: 0, shows_tried: HashSet::new(), top_ups, orders, subscriptions }
    }

    pub async fn act(&mut self, market: &Market) {
        let (client, key) = (self.session.client().await, Uuid::new_v4().to_string());
        let (release, show) =
            (one_of_newest(&market.releases, &mut self.rng), one_of_newest(&market.shows, &mut self.rng));
        match (self.rng.u8(..10), release, show) {
            (0..3, _, Some((show, price))) if self.shows_tried.insert(show.clone()) => {
                self.subscribe(&client, &key, &show, price).await;
            }
            (0..7, Some(release), _) => {
                let order = client.post("/musician-svc/orders", json!({ "release_id": release }));
                self.orders.acknowledge(&id(&send_until_answered(order.key(&key)).await.expect(202)));
            }
            _ => self.top_up(&client, &key).await,
        }
    }

    /// The amounts are small, so that some purchases find too little in the wallet.
    async fn top_up(&mut self, client: &Client, key: &str) {
        let should_fail = self.rng.u8(..5) == 0;
        let card = self.rng.choice(FAILING_CARDS).filter(|_| should_fail).unwrap_or("pm_card_visa");
        let amount = self.rng.i64(100..400);
        let call = client.post("/payments-svc/top-ups", json!({ "amount": amount, "payment_method": card }));
        let reply = send_until_final(&[202], call.key(key)).await;
        if card == DECLINED {
            reply.expect(402);
        } else {
            self.top_ups.acknowledge(&id(&reply.expect(201)));
            self.paid_in += amount;
        }
    }

    async fn subscribe(&mut self, client: &Client, key: &str, show: &str, price: u32) {
        let call =
            client.post(&format!("/podcasts-svc/shows/{show}/subscriptions"), json!({ "price": price }));
        let reply = send_until_answered(call.key(key)).await;
        // The show is deleted, or its copy has not reached the service yet. In the second case an earlier
        // attempt that timed out may still succeed.
        if reply.status == 404 {
            return self.subscriptions.mark_unknown(show);
        }
        reply.expect(202);
        self.subscriptions.acknowledge(show);
    }

    pub fn records(&self) -> [&Record; 3] {
        [&self.top_ups, &self.orders, &self.subscriptions]
    }

    pub async fn compare(&self) -> Vec<String> {
        let client = self.session.client().await;
        let entries = client.list("/payments-svc/wallet/entries").await;
        let orders = client.list("/musician-svc/orders").await;
        let subscriptions = client.list("/podcasts-svc/subscriptions").await;
        let library = client.list("/library").await;

        let credits = entries.iter().filter(|entry| entry["kind"] == "top_up");
        let bought = || orders.iter().filter(|order| order["status"] == "completed");
        let subscribed = subscriptions.iter().filter(|subscription| subscription["status"] == "active");
        let price = |purchase: &Value| purchase["price"].as_i64().expect("a price");
        let due = self.paid_in - bought().chain(subscribed).map(price).sum::<i64>();
        let wallet = client.get("/payments-svc/wallet").await.expect(200);
        [
            self.top_ups.compare("top-up", &column(credits, "reference")),
            self.orders.compare("order", &column(&orders, "id")),
            self.subscriptions.compare("subscription to show", &column(&subscriptions, "show_id")),
            once_each("library entry", column(bought(), "release_id"), column(&library, "release_id")),
            Vec::from_iter((wallet["balance"] != due).then(|| format!("wallet {wallet} should hold {due}"))),
        ]
        .concat()
    }
}
