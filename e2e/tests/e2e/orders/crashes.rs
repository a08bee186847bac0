//! Every step of the order saga, failed in every way.

use e2e::{System, User, eventually};
use futures::future::join_all;
use serde_json::{Value, json};
use sqlx::{Postgres, Transaction};

use super::shop::{Offer, PRICE, library, outcome, read, steps};
use super::switchboard::{Fault, Switchboard};

const STEPS: [&str; 3] = ["reserve", "charge", "grant"];
/// Deadlines in seconds: one that no test reaches, and one that tests wait for.
const PATIENT: u32 = 600;
const HASTY: u32 = 8;

/// One buyer and one release, with nothing in common with any other trial.
struct Trial {
    buyer: User,
    seller: User,
    offer: Offer,
}

/// The buyer's balance, the seller's royalties, the copies left, and the copies that the buyer owns.
type Holdings = (i64, i64, i64, i64);

impl Trial {
    async fn new(system: &System, copies: u32, money: i64) -> Self {
        let (buyer, seller) = tokio::join!(system.sign_up("Bob"), system.sign_up("Ada"));
        buyer.top_up(money).await;
        Self { offer: Offer::new(&seller, Some(copies)).await, buyer, seller }
    }

    async fn for_each_step(system: &System) -> Vec<(&'static str, Self)> {
        join_all(STEPS.map(async |step| (step, Self::new(system, 1, PRICE).await))).await
    }

    /// An order of this trial will be refused at `step`.
    async fn doomed_at(system: &System, step: &str) -> Self {
        let (copies, money) = match step {
            "reserve" => (1, 2 * PRICE),
            "charge" => (2, 2 * PRICE - 1),
            _ => (2, 2 * PRICE),
        };
        let trial = Self::new(system, copies, money).await;
        assert_eq!(trial.ends(trial.order().await).await["status"], "completed");
        trial
    }

    async fn holdings(&self) -> Holdings {
        let owned = library(&self.buyer).await.len() as i64;
        (self.buyer.balance().await, self.seller.royalties().await, self.offer.copies_left().await, owned)
    }

    async fn order(&self) -> (String, Holdings) {
        let before = self.holdings().await;
        (self.offer.order(&self.buyer).await, before)
    }

    /// Waits for the order's end, and checks that it took effect once or not at all.
    async fn ends(&self, (order, (balance, royalties, copies, owned)): (String, Holdings)) -> Value {
        let order = outcome(&self.buyer, &order).await;
        let sold = i64::from(order["status"] == "completed");
        let expected = (balance - sold * PRICE, royalties + sold * PRICE, copies - sold, owned + sold);
        assert_eq!(self.holdings().await, expected, "{order}");
        order
    }

    /// The step `reserve` calls nobody, so it is held by a lock on the release's row.
    async fn hold_reserve(&self, system: &System) -> Transaction<'static, Postgres> {
        let mut lock = system.database("musician").begin().await.unwrap();
        let select = sqlx::query("select from releases where id = $1::uuid for update");
        select.bind(&self.offer.id).execute(&mut *lock).await.unwrap();
        lock
    }
}

/// Waits until a statement is held by this lock, and returns its server process.
async fn held_by(system: &System, lock: &mut Transaction<'static, Postgres>) -> i32 {
    let holder: i32 = sqlx::query_scalar("select pg_backend_pid()").fetch_one(&mut **lock).await.unwrap();
    let (db, held) = (
        system.database("musician"),
        "select pid from pg_locks where not granted and $1 = any(pg_blocking_pids(pid))",
    );
    let look = || async { sqlx::query_scalar(held).bind(holder).fetch_optional(&db).await.unwrap() };
    eventually(look, Option::is_some).await.unwrap()
}

#[tokio::test]
async fn each_step_is_refused_repeated_timed_out_and_killed_and_the_order_ends_whole_or_undone() {
    let system = System::exclusive().await;
    let switchboard = Switchboard::install(&system).await;
    switchboard.start_musician(&system, PATIENT).await;

    for (step, reason) in STEPS.into_iter().zip(["sold_out", "insufficient_funds", "already_owned"]) {
        let trial = Trial::doomed_at(&system, step).await;
        assert_eq!(trial.ends(trial.order().await).await["reason"], reason);
    }

    for (step, trial) in Trial::for_each_step(&system).await {
        switchboard.inject(&trial.buyer, step, Fault::LoseOneReply);
        let mut lock = trial.hold_reserve(&system).await;
        let order = trial.order().await;
        if step == "reserve" {
            let cut = sqlx::query("select pg_terminate_backend($1)").bind(held_by(&system, &mut lock).await);
            cut.execute(&mut *lock).await.unwrap();
        }
        lock.rollback().await.unwrap();
        assert_eq!(trial.ends(order).await["status"], "completed", "{step} was repeated");
    }

    // To be killed after `reserve` is to be killed before `charge`. The undo is killed at both ends too.
    let reserving = Trial::new(&system, 1, PRICE).await;
    let mut calling = Vec::new();
    for fault in [Fault::HoldCalls, Fault::HoldReplies] {
        calling.push(("charge", fault, Trial::new(&system, 1, PRICE).await, "completed"));
        calling.push(("grant", fault, Trial::new(&system, 1, PRICE).await, "completed"));
        calling.push(("refund", fault, Trial::doomed_at(&system, "grant").await, "rejected"));
    }
    let mut lock = reserving.hold_reserve(&system).await;
    let reserved = reserving.order().await;
    held_by(&system, &mut lock).await;
    let held = calling.iter().map(async |(command, fault, trial, _)| {
        switchboard.inject(&trial.buyer, command, *fault);
        let order = trial.order().await;
        switchboard.caught(&trial.buyer, command).await;
        order
    });
    let orders = join_all(held).await;
    system.kill("musician").await;
    lock.rollback().await.unwrap();
    switchboard.heal();
    switchboard.start_musician(&system, PATIENT).await;
    assert_eq!(reserving.ends(reserved).await["status"], "completed");
    for ((command, fault, trial, status), order) in calling.iter().zip(orders) {
        assert_eq!(trial.ends(order).await["status"], *status, "killed at {command}, {fault:?}");
    }

    switchboard.start_musician(&system, HASTY).await;
    let timed_out = Trial::for_each_step(&system).await.into_iter().map(async |(step, trial)| {
        switchboard.inject(&trial.buyer, step, Fault::LoseReplies);
        let _lock = if step == "reserve" { Some(trial.hold_reserve(&system).await) } else { None };
        let order = trial.ends(trial.order().await).await;
        assert_eq!(order["reason"], "timed_out");
        assert!(steps(&order).contains(&format!("run {step} timed_out")), "{order}");
    });
    join_all(timed_out).await;
}

#[tokio::test]
async fn late_and_lost_calls_change_no_outcome() {
    let system = System::exclusive().await;
    let switchboard = Switchboard::install(&system).await;
    switchboard.start_musician(&system, HASTY).await;

    let a_charge_that_arrives_after_its_refund_is_cancelled = async {
        let trial = Trial::new(&system, 1, PRICE).await;
        switchboard.inject(&trial.buyer, "charge", Fault::LoseCalls);
        assert_eq!(trial.ends(trial.order().await).await["reason"], "timed_out");

        let late = switchboard.deliver(switchboard.caught(&trial.buyer, "charge").await).await;
        assert_eq!((late.expect(200), trial.buyer.balance().await), (json!("cancelled"), PRICE));
    };
    let a_late_copy_of_a_refused_charge_stays_refused_after_a_top_up = async {
        let trial = Trial::new(&system, 1, PRICE - 1).await;
        switchboard.inject(&trial.buyer, "charge", Fault::LoseOneCall);
        assert_eq!(trial.ends(trial.order().await).await["reason"], "insufficient_funds");

        trial.buyer.top_up(1).await;
        let late = switchboard.deliver(switchboard.caught(&trial.buyer, "charge").await).await;
        assert_eq!((late.expect(200), trial.buyer.balance().await), (json!("insufficient_funds"), PRICE));
    };
    let undoing_a_second_grant_leaves_the_first_in_the_library = async {
        let trial = Trial::new(&system, 2, 2 * PRICE).await;
        switchboard.inject(&trial.buyer, "grant", Fault::LoseOneReply);
        assert_eq!(trial.ends(trial.order().await).await["status"], "completed");

        switchboard.inject(&trial.buyer, "grant", Fault::LoseReplies);
        let second = trial.ends(trial.order().await).await;
        assert_eq!(steps(&second)[2..4], ["run grant timed_out", "undo grant done"]);
        assert_eq!(trial.holdings().await, (PRICE, PRICE, 1, 1));
    };
    let an_undo_that_keeps_failing_is_stuck_until_it_succeeds = async {
        let (trial, admin) = (Trial::doomed_at(&system, "grant").await, system.admin().await);
        switchboard.inject(&trial.buyer, "refund", Fault::LoseCalls);
        let order = trial.order().await;
        let id = order.0.clone();
        let stuck = eventually(|| read(&trial.buyer, &id), |order| order["status"] == "stuck").await;
        assert!(!stuck.to_string().contains("cannot read"), "the error is for operators only: {stuck}");

        let listed = system.pymusic(&["sagas", "list", "--state", "stuck"]).await;
        assert!(listed.contains(&id) && listed.contains("cannot read the reply of payments"), "{listed}");
        eventually(|| async { admin.get("/admin/status").await.json() }, |status| status["stuck_sagas"] == 1)
            .await;
        system.pymusic(&["sagas", "retry", &id]).await;

        switchboard.inject(&trial.buyer, "refund", Fault::LoseOneReply);
        assert_eq!(trial.ends(order).await["reason"], "already_owned");
    };
    tokio::join!(
        a_charge_that_arrives_after_its_refund_is_cancelled,
        a_late_copy_of_a_refused_charge_stays_refused_after_a_top_up,
        undoing_a_second_grant_leaves_the_first_in_the_library,
        an_undo_that_keeps_failing_is_stuck_until_it_succeeds,
    );
}
