//! Commands that meet each other.

use contracts::commands::ChargeOutcome::{InsufficientFunds, Taken};
use contracts::events::SubscriptionRequested;
use events::Envelope;
use futures::future::join_all;
use payments::subscriptions::charge_when_requested;
use payments::wallet::{self, Event};
use runtime::Tx;
use testkit::eventually;
use uuid::Uuid;

use crate::books::{Books, paid};

const ADA: Uuid = Uuid::from_u128(1);
const BAND: Uuid = Uuid::from_u128(2);
const BO: Uuid = Uuid::from_u128(3);

#[tokio::test]
async fn a_charge_that_read_the_wallet_before_another_committed_decides_again() {
    let books = Books::open().await;
    books.top_up(ADA, 999).await;
    let mut first = books.begin().await;
    let event = Event::Charged { reference: Uuid::new_v4(), payee: BAND, amount: 999 };
    assert!(wallet::record(&mut first, ADA, event).await.unwrap());

    let commit_once_the_second_waits = async {
        someone_waits(&books).await;
        first.commit().await.unwrap();
    };
    let (second, ()) =
        tokio::join!(books.charge(Uuid::new_v4(), ADA, BAND, 999), commit_once_the_second_waits);
    assert_eq!(second, InsufficientFunds);
    assert_eq!(books.balances(ADA).await, (0, 0));
}

#[tokio::test]
async fn thirty_charges_at_once_take_exactly_what_the_wallet_holds() {
    let books = Books::open().await;
    books.top_up(ADA, 2000).await;
    let outcomes = join_all((0..30).map(|_| books.charge(Uuid::new_v4(), ADA, BAND, 100))).await;
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Taken).count(), 20);
    assert_eq!((books.balances(ADA).await, books.balances(BAND).await), ((0, 0), (0, 2000)));
    books.assert_sound().await;
}

#[tokio::test]
async fn a_charge_and_its_undo_at_once_come_to_nothing() {
    let books = Books::open().await;
    books.top_up(ADA, 999).await;
    for _ in 0..30 {
        let reference = Uuid::new_v4();
        tokio::join!(
            books.charge(reference, ADA, BAND, 999),
            books.refund(reference),
            books.refund(reference)
        );
        assert_eq!((books.balances(ADA).await, books.balances(BAND).await), ((999, 0), (0, 0)));
    }
    books.assert_sound().await;
}

#[tokio::test]
async fn replicas_that_settle_one_top_up_at_once_credit_it_once() {
    let books = Books::open().await;
    let top_up = books.intend_top_up(ADA, 999).await;
    join_all((0..8).map(|_| books.settle(&top_up, paid()))).await;
    assert_eq!(books.balances(ADA).await, (999, 0));
}

#[tokio::test]
async fn batches_that_charge_the_same_wallets_in_opposite_orders_do_not_deadlock() {
    let books = Books::open().await;
    tokio::join!(books.top_up(ADA, 200), books.top_up(BO, 200));
    let (mut first, mut second) = tokio::join!(books.begin(), books.begin());
    subscribe(&mut first, ADA).await;
    tokio::join!(
        async {
            subscribe(&mut second, BO).await;
            subscribe(&mut second, ADA).await;
            second.commit().await.unwrap();
        },
        async {
            someone_waits(&books).await;
            subscribe(&mut first, BO).await;
            first.commit().await.unwrap();
        }
    );
    assert_eq!(books.balances(BAND).await, (0, 400));
}

async fn subscribe(tx: &mut Tx, listener_id: Uuid) {
    let request = SubscriptionRequested {
        subscription_id: Uuid::new_v4(),
        listener_id,
        show_id: Uuid::new_v4(),
        show_title: "Night Radio".into(),
        payee_id: BAND,
        price: 100,
    };
    let event = serde_json::to_value(Envelope::new("/podcasts", &request)).and_then(serde_json::from_value);
    charge_when_requested(tx, &payments::outbox(), event.unwrap()).await.unwrap();
}

async fn someone_waits(books: &Books) {
    let waiting = "select count(*) from pg_stat_activity
                   where datname = current_database() and wait_event_type = 'Lock'";
    let look = async || sqlx::query_scalar::<_, i64>(waiting).fetch_one(&books.0.pool).await.unwrap();
    eventually(look, |waiting| *waiting == 1).await;
}
