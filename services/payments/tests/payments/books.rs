//! Payments' database, and each thing that can be done to it, in a transaction of its own.

use chrono::{DateTime, Utc};
use contracts::Amount;
use contracts::commands::{Charge, ChargeOutcome};
use contracts::events::{Purpose, TrackPlayed};
use events::Envelope;
use idempotency::{Claimed, Key};
use payments::provider::Answer;
use payments::top_ups::{self, NewTopUp, TopUp};
use payments::{charges, royalties, settlement, wallet};
use runtime::Tx;
use testkit::Database;
use uuid::Uuid;

pub struct Books(pub Database);

impl Books {
    pub async fn open() -> Self {
        let db = Database::new().await;
        sqlx::migrate!("../../migrations/payments").run(&db.pool).await.unwrap();
        idempotency::migrate(&db.pool).await.unwrap();
        outbox::migrate(&db.pool).await.unwrap();
        Self(db)
    }

    pub async fn begin(&self) -> Tx {
        self.0.pool.begin().await.unwrap()
    }

    pub async fn intend_top_up(&self, user: Uuid, amount: i64) -> TopUp {
        let key: Key = Uuid::new_v4().to_string().parse().unwrap();
        let new = NewTopUp { amount: Amount(amount), payment_method: "pm_card_visa".into() };
        let Claimed::First(claim) = key.begin(self.begin().await, user, &new).await.unwrap() else {
            panic!("the key is taken")
        };
        top_ups::intend(claim, user, &key, &new, "RUB").await.unwrap()
    }

    pub async fn settle(&self, top_up: &TopUp, answer: Answer) {
        settlement::record(&self.0.pool, &payments::outbox(), top_up, answer).await.unwrap();
    }

    pub async fn top_up(&self, user: Uuid, amount: i64) {
        self.settle(&self.intend_top_up(user, amount).await, paid()).await;
    }

    pub async fn charge(
        &self,
        reference: Uuid,
        payer_id: Uuid,
        payee_id: Uuid,
        amount: i64,
    ) -> ChargeOutcome {
        let charge = Charge { purpose: Purpose::Order, payer_id, payee_id, amount };
        let mut tx = self.begin().await;
        let outcome = charges::take(&mut tx, &payments::outbox(), reference, &charge).await.unwrap();
        tx.commit().await.unwrap();
        outcome.unwrap()
    }

    pub async fn refund(&self, reference: Uuid) {
        let mut tx = self.begin().await;
        charges::refund(&mut tx, &payments::outbox(), reference).await.unwrap();
        tx.commit().await.unwrap();
    }

    pub async fn play(&self, payees: &[Uuid]) {
        let mut tx = self.begin().await;
        play_in(&mut tx, payees).await;
        tx.commit().await.unwrap();
    }

    pub async fn take_snapshots(&self) {
        royalties::take_snapshots(self.0.pool.clone()).await.unwrap();
    }

    /// By the database's clock.
    pub async fn now(&self) -> DateTime<Utc> {
        sqlx::query_scalar("select clock_timestamp()").fetch_one(&self.0.pool).await.unwrap()
    }

    /// The wallet's balance, and the royalties.
    pub async fn balances_at(&self, user: Uuid, time: DateTime<Utc>) -> (i64, i64) {
        let wallet = wallet::load(&self.0.pool, user, time).await.unwrap();
        (wallet.balance, royalties::balance(&self.0.pool, user, time).await.unwrap())
    }

    pub async fn balances(&self, user: Uuid) -> (i64, i64) {
        self.balances_at(user, DateTime::<Utc>::MAX_UTC).await
    }

    /// Checks what must hold whatever has happened. Each query finds the rows that break a rule.
    pub async fn assert_sound(&self) {
        let rules = [
            "select movement::text from entries group by movement having sum(amount) <> 0 or count(*) <> 2",
            "select owner::text from (
                 select owner, version, sum(amount) over stream as balance, row_number() over stream as place
                 from entries where account = 'wallet' window stream as (partition by owner order by at)
             ) as step where balance < 0 or version <> place",
            "select reference::text from charges
             where case status when 'taken' then -amount else 0 end <> (
                 select coalesce(sum(amount), 0) from entries
                 where account = 'wallet' and reference = charges.reference)",
            "select id::text from top_ups
             where case status when 'succeeded' then amount else 0 end <> (
                 select coalesce(sum(amount), 0) from entries where account = 'wallet' and reference = id)",
            "select reference::text from charges
             where case status when 'cancelled' then 0 when 'refunded' then 2 else 1 end
                <> (select count(*) from outbox where key = reference::text)",
        ];
        for rule in rules {
            let broken: Vec<String> = sqlx::query_scalar(rule).fetch_all(&self.0.pool).await.unwrap();
            assert!(broken.is_empty(), "{broken:?} from {rule}");
        }
    }
}

pub fn paid() -> Answer {
    Answer::Paid("pi_1".into())
}

pub async fn play_in(tx: &mut Tx, payees: &[Uuid]) {
    let envelope = |&payee_id| -> Envelope<TrackPlayed> {
        let play =
            TrackPlayed { user_id: Uuid::new_v4(), track_id: Uuid::nil(), artist_id: Uuid::nil(), payee_id };
        serde_json::from_value(serde_json::to_value(Envelope::new("/test", &play)).unwrap()).unwrap()
    };
    royalties::pay_for_plays(tx, &(), &payees.iter().map(envelope).collect::<Vec<_>>()).await.unwrap();
}
