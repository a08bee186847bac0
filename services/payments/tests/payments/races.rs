//! Commands that meet each other.

use contracts::commands::ChargeOutcome::{InsufficientFunds, Taken};
use futures::future::join_all;
use payments::wallet::{self, Event};
use testkit::eventually;
use uuid::Uuid;

use crate::books::{Books, paid};

const ADA: Uuid = Uuid::from_u128(1);
const BAND: Uuid = Uuid::from_u128(2);

#[tokio::test]
async fn a_charge_that_read_the_wallet_before_another_committed_decides_again() {
    let books = Books::open().await;
    books.top_up(ADA, 999).await;
    let mut first = books.begin().await;
    let event = Event::Charged { reference: Uuid::new_v4(), payee: BAND, amount: 999 };
    assert!(wallet::record(&mut first, ADA, event).await.unwrap());

    let commit_once_the_second_waits = async {
        let waiting = "select count(*) from pg_stat_activity
                       where datname = current_database() and wait_event_type = 'Lock'";
        let look = async || sqlx::query_scalar::<_, i64>(waiting).fetch_one(&books.0.pool).await.unwrap();
        eventually(look, |waiting| *waiting == 1).await;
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
