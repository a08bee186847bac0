//! Any mix of operations, repeats included: one at a time beside a model, and all at once.

use std::array;

use contracts::commands::ChargeOutcome::{self, Cancelled, InsufficientFunds, Taken};
use futures::{StreamExt, stream};
use payments::provider::Answer;
use payments::royalties::PER_PLAY;
use payments::top_ups::TopUp;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use uuid::Uuid;

use crate::books::{Books, paid};

const CASES: usize = 8;
// Few enough that most operations repeat an earlier one, and enough for each account to pass a snapshot.
const USERS: usize = 2;
const TOP_UPS: usize = 20;
const CHARGES: usize = 40;
const OPERATIONS: usize = 160;

#[derive(Clone, Debug)]
struct Case {
    /// The user and the amount.
    top_ups: Vec<(usize, i64)>,
    /// The payer, the payee and the amount.
    charges: Vec<(usize, usize, i64)>,
    operations: Vec<Operation>,
}

#[derive(Clone, Debug)]
enum Operation {
    Settle(usize, Answer),
    Charge(usize),
    Refund(usize),
    Play(Vec<usize>),
    TakeSnapshots,
}

fn cases() -> Vec<Case> {
    let answer =
        prop_oneof![4 => Just(paid()), 1 => Just(Answer::Declined("No.".into())), 1 => Just(Answer::Unknown)];
    let operation = prop_oneof![
        4 => (0..TOP_UPS, answer).prop_map(|(top_up, answer)| Operation::Settle(top_up, answer)),
        6 => (0..CHARGES).prop_map(Operation::Charge),
        2 => (0..CHARGES).prop_map(Operation::Refund),
        2 => vec(0..USERS, 1..5).prop_map(Operation::Play),
        1 => Just(Operation::TakeSnapshots),
    ];
    let top_ups = vec((0..USERS, 1..10_i64), TOP_UPS);
    let charges = vec((0..USERS, 0..USERS, 1..8_i64), CHARGES);
    let case = (top_ups, charges, vec(operation, OPERATIONS))
        .prop_map(|(top_ups, charges, operations)| Case { top_ups, charges, operations });
    let mut runner = TestRunner::deterministic();
    (0..CASES).map(|_| case.new_tree(&mut runner).unwrap().current()).collect()
}

/// One case, played on the real books with users and references of its own.
struct Run<'a> {
    books: &'a Books,
    case: &'a Case,
    users: [Uuid; USERS],
    references: [Uuid; CHARGES],
    top_ups: Vec<TopUp>,
}

impl<'a> Run<'a> {
    async fn new(books: &'a Books, case: &'a Case) -> Self {
        let users = array::from_fn(|_| Uuid::new_v4());
        let mut top_ups = Vec::new();
        for &(user, amount) in &case.top_ups {
            top_ups.push(books.intend_top_up(users[user], amount).await);
        }
        Self { books, case, users, references: array::from_fn(|_| Uuid::new_v4()), top_ups }
    }

    async fn apply(&self, operation: &Operation) -> Option<ChargeOutcome> {
        let Self { books, users, references, .. } = self;
        match *operation {
            Operation::Settle(top_up, ref answer) => {
                books.settle(&self.top_ups[top_up], answer.clone()).await
            }
            Operation::Charge(charge) => {
                let (payer, payee, amount) = self.case.charges[charge];
                return Some(books.charge(references[charge], users[payer], users[payee], amount).await);
            }
            Operation::Refund(charge) => books.refund(references[charge]).await,
            Operation::Play(ref payees) => {
                books.play(&payees.iter().map(|&payee| users[payee]).collect::<Vec<_>>()).await;
            }
            Operation::TakeSnapshots => books.take_snapshots().await,
        }
        None
    }
}

/// What the books should say.
struct Model {
    /// Each user's wallet and royalties.
    balances: [(i64, i64); USERS],
    settled: [bool; TOP_UPS],
    outcomes: [Option<ChargeOutcome>; CHARGES],
}

impl Model {
    fn apply(&mut self, case: &Case, operation: &Operation) -> Option<ChargeOutcome> {
        match *operation {
            Operation::Settle(top_up, ref answer) if !self.settled[top_up] => {
                let (user, amount) = case.top_ups[top_up];
                self.settled[top_up] = !matches!(answer, Answer::Unknown);
                self.balances[user].0 += if matches!(answer, Answer::Paid(_)) { amount } else { 0 };
            }
            Operation::Charge(charge) => {
                let (payer, payee, amount) = case.charges[charge];
                if self.outcomes[charge].is_none() && self.balances[payer].0 >= amount {
                    self.outcomes[charge] = Some(Taken);
                    self.pay(payer, payee, amount);
                }
                return Some(*self.outcomes[charge].get_or_insert(InsufficientFunds));
            }
            Operation::Refund(charge) if self.outcomes[charge] != Some(InsufficientFunds) => {
                let (payer, payee, amount) = case.charges[charge];
                if self.outcomes[charge].replace(Cancelled) == Some(Taken) {
                    self.pay(payer, payee, -amount);
                }
            }
            Operation::Play(ref payees) => {
                payees.iter().for_each(|&payee| self.balances[payee].1 += PER_PLAY)
            }
            _ => {}
        }
        None
    }

    fn pay(&mut self, payer: usize, payee: usize, amount: i64) {
        self.balances[payer].0 -= amount;
        self.balances[payee].1 += amount;
    }
}

#[tokio::test]
async fn any_sequence_gives_the_models_outcomes_and_its_balances_at_every_moment() {
    let books = Books::open().await;
    for case in cases() {
        let run = Run::new(&books, &case).await;
        let mut model =
            Model { balances: [(0, 0); USERS], settled: [false; TOP_UPS], outcomes: [None; CHARGES] };
        let mut past = Vec::new();
        for operation in &case.operations {
            assert_eq!(
                run.apply(operation).await,
                model.apply(&case, operation),
                "{operation:?} in {case:?}"
            );
            past.push((books.now().await, model.balances));
        }
        for (time, balances) in past {
            for (user, expected) in run.users.into_iter().zip(balances) {
                assert_eq!(books.balances_at(user, time).await, expected, "at {time} in {case:?}");
            }
        }
    }
    books.assert_sound().await;
}

#[tokio::test]
async fn any_mix_at_once_leaves_the_books_at_zero_and_no_wallet_below_it() {
    let books = Books::open().await;
    for case in cases() {
        let run = Run::new(&books, &case).await;
        let operations = stream::iter(&case.operations).map(|operation| run.apply(operation));
        operations.buffer_unordered(8).count().await;

        for user in run.users {
            let sums = sqlx::query_as(
                "select coalesce(sum(amount) filter (where account = 'wallet'), 0)::bigint,
                        coalesce(sum(amount) filter (where account = 'royalties'), 0)::bigint
                 from entries where owner = $1",
            );
            let sums: (i64, i64) = sums.bind(user).fetch_one(&books.0.pool).await.unwrap();
            assert_eq!(books.balances(user).await, sums, "{case:?}");
        }
    }
    books.assert_sound().await;
}
