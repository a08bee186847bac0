//! Selling and buying, as the tests of orders do it.

use e2e::{User, eventually, id};
use serde_json::{Value, json};
use uuid::Uuid;

pub const PRICE: i64 = 999;

/// A release that is on sale.
pub struct Offer {
    pub id: String,
    pub artist: String,
    seller: User,
}

impl Offer {
    pub async fn new(seller: &User, copies: Option<u32>) -> Self {
        let artist = seller.create_artist("The Engines").await;
        let release = seller.publish_release(&artist, "Notes", PRICE, copies).await;
        Self { id: id(&release), artist, seller: seller.clone() }
    }

    /// Returns the order's id.
    pub async fn order(&self, buyer: &User) -> String {
        let place = buyer.post("/musician-svc/orders", json!({ "release_id": self.id }));
        let order = place.key(&Uuid::new_v4().to_string()).await.expect(202);
        assert_eq!(order["status"], "pending");
        id(&order)
    }

    pub async fn copies_left(&self) -> i64 {
        let release = self.seller.get(&format!("/musician-svc/releases/{}", self.id)).await.expect(200);
        release["copies_left"].as_i64().expect("a limited edition")
    }
}

pub async fn read(buyer: &User, order: &str) -> Value {
    buyer.get(&format!("/musician-svc/orders/{order}")).await.json()
}

/// Waits until the order has ended, and returns it.
pub async fn outcome(buyer: &User, order: &str) -> Value {
    eventually(|| read(buyer, order), |order| order["status"] == "completed" || order["status"] == "rejected")
        .await
}

/// Lines such as "undo charge done".
pub fn steps(order: &Value) -> Vec<String> {
    let line = |step: &Value| {
        assert!(step["at"].is_string(), "{step}");
        ["action", "step", "outcome"].map(|field| step[field].as_str().unwrap()).join(" ")
    };
    order["steps"].as_array().unwrap().iter().map(line).collect()
}

/// The ids of the releases that the user owns.
pub async fn library(user: &User) -> Vec<Value> {
    user.list("/library").await.iter().map(|owned| owned["release_id"].clone()).collect()
}
