//! The charge and its undo, sent as an orchestrator sends them: late, twice and out of order.
//!
//! No order stands behind these charges, so each test undoes what it took.

use e2e::{Client, System, User};
use serde_json::{Value, json};
use uuid::Uuid;

struct Sale {
    payments: Client,
    path: String,
    buyer: User,
    seller: User,
}

impl Sale {
    async fn new(system: &System) -> Self {
        let (buyer, seller) = tokio::join!(system.sign_up("Ada"), system.sign_up("Band"));
        Self {
            payments: system.internal("payments"),
            path: format!("/charges/{}", Uuid::new_v4()),
            buyer,
            seller,
        }
    }

    fn body(&self, amount: Value) -> Value {
        json!({ "purpose": "order", "payer_id": self.buyer.id, "payee_id": self.seller.id, "amount": amount })
    }

    async fn charge(&self) -> Value {
        self.payments.put(&self.path).json(self.body(json!(999))).await.expect(200)
    }

    async fn undo(&self) {
        self.payments.delete(&self.path).await.expect(204);
    }

    /// The buyer's balance and the seller's royalties.
    async fn money(&self) -> (i64, i64) {
        (self.buyer.balance().await, self.seller.royalties().await)
    }
}

#[tokio::test]
async fn a_repeated_charge_takes_once_and_a_repeated_undo_gives_back_once() {
    let system = System::shared().await;
    let sale = Sale::new(&system).await;
    sale.buyer.top_up(2000).await;

    assert_eq!([sale.charge().await, sale.charge().await], ["taken", "taken"]);
    sale.payments.put(&sale.path).json(sale.body(json!(1))).await.problem(409);
    assert_eq!(sale.money().await, (1001, 999));

    tokio::join!(sale.undo(), sale.undo());
    assert_eq!(sale.charge().await, "cancelled");
    assert_eq!(sale.money().await, (2000, 0));
}

#[tokio::test]
async fn an_undo_that_arrives_first_cancels_its_charge() {
    let system = System::shared().await;
    let sale = Sale::new(&system).await;
    sale.buyer.top_up(999).await;

    sale.undo().await;
    assert_eq!(sale.charge().await, "cancelled");
    assert_eq!(sale.money().await, (999, 0));
}

#[tokio::test]
async fn a_late_copy_of_a_refused_charge_stays_refused_after_a_top_up() {
    let system = System::shared().await;
    let sale = Sale::new(&system).await;

    assert_eq!(sale.charge().await, "insufficient_funds");
    sale.buyer.top_up(999).await;
    assert_eq!(sale.charge().await, "insufficient_funds");
    sale.undo().await;
    assert_eq!(sale.money().await, (999, 0));
}

#[tokio::test]
async fn a_charge_needs_a_sound_amount_and_cannot_come_through_the_gateway() {
    let system = System::shared().await;
    let sale = Sale::new(&system).await;
    for amount in [json!(0), json!(-999), json!(9.99), json!(100_000_000)] {
        assert!(sale.payments.put(&sale.path).json(sale.body(amount)).await.problem(422).contains("amount"));
    }
    sale.seller.put(&format!("/payments-svc{}", sale.path)).json(sale.body(json!(999))).await.problem(404);
}
