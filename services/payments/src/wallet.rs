//! The event-sourced wallet. No row holds its balance: that is what its events add up to.

use chrono::{DateTime, Utc};
use runtime::Tx;
use sqlx::{FromRow, PgExecutor};
use uuid::Uuid;

/// A snapshot is taken after this many events, so a read never adds up more, however old the wallet is.
pub const SNAPSHOT_EVERY: i64 = 16;

/// A wallet after some number of its events.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wallet {
    pub balance: i64,
    /// The number of events that the balance includes.
    pub version: i64,
    changed_at: DateTime<Utc>,
}

/// A domain event. These are private to payments, so they can change without affecting any other service.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    ToppedUp { top_up: Uuid, amount: i64 },
    Charged { reference: Uuid, payee: Uuid, amount: i64 },
    Refunded { reference: Uuid, payee: Uuid, amount: i64 },
}

/// Records an event, unless it would take the wallet below zero. Returns whether it was recorded.
pub async fn record(tx: &mut Tx, owner: Uuid, event: Event) -> sqlx::Result<bool> {
    // Optimistic concurrency: if another writer appended first, load the wallet again and check the new balance.
    loop {
        let wallet = load(&mut **tx, owner, DateTime::<Utc>::MAX_UTC).await?;
        if wallet.balance + event.change() < 0 {
            return Ok(false);
        }
        if append(tx, owner, wallet, event).await? {
            return Ok(true);
        }
    }
}

/// The wallet as it was at `time`: the last snapshot before then, and the events since.
pub async fn load(db: impl PgExecutor<'_>, owner: Uuid, time: DateTime<Utc>) -> sqlx::Result<Wallet> {
    // The snapshot is returned as the first event, with its whole balance as the amount.
    let events: Vec<Stored> = sqlx::query_as(
        "with snapshot as (
             select version, balance, at from wallet_snapshots
             where owner = $1 and at <= $2 order by at desc limit 1
         )
         select version, balance as amount, at from snapshot
         union all
         select version, amount, at from entries
         where owner = $1 and account = 'wallet'
           and at > coalesce((select at from snapshot), '-infinity') and at <= $2
         order by at",
    )
    .bind(owner)
    .bind(time)
    .fetch_all(db)
    .await?;
    Ok(events.into_iter().fold(Wallet::default(), Wallet::apply))
}

#[derive(FromRow)]
struct Stored {
    version: i64,
    amount: i64,
    at: DateTime<Utc>,
}

impl Wallet {
    fn apply(self, event: Stored) -> Self {
        Self { balance: self.balance + event.amount, version: event.version, changed_at: event.at }
    }
}

impl Event {
    /// What the wallet gains.
    fn change(self) -> i64 {
        match self {
            Self::ToppedUp { amount, .. } | Self::Refunded { amount, .. } => amount,
            Self::Charged { amount, .. } => -amount,
        }
    }
}

/// Writes both sides of a movement, but only if nobody has appended to the stream since `seen` was read.
async fn append(tx: &mut Tx, owner: Uuid, seen: Wallet, event: Event) -> sqlx::Result<bool> {
    // Double entry: what the wallet gains, another account loses.
    let (kind, reference, other_account, other_owner) = match event {
        Event::ToppedUp { top_up, .. } => ("top_up", top_up, "provider", None),
        Event::Charged { reference, payee, .. } => ("charge", reference, "royalties", Some(payee)),
        Event::Refunded { reference, payee, .. } => ("refund", reference, "royalties", Some(payee)),
    };
    // Each event's time is after the previous one's, even if the clock steps back. Reads by time rely on that.
    sqlx::query_scalar(
        "with ours as (
             insert into entries (movement, kind, reference, account, owner, version, amount, at)
             values ($1, $2, $3, 'wallet', $4, $5, $6, greatest(clock_timestamp(), $7 + interval '1 microsecond'))
             on conflict (owner, version) where version is not null do nothing
             returning *
         ), theirs as (
             insert into entries (movement, kind, reference, account, owner, amount, at)
             select movement, kind, reference, $8, $9, -amount, at from ours
         ), snapshot as (
             insert into wallet_snapshots (owner, at, version, balance)
             select owner, at, version, $10 + amount from ours where version % $11 = 0
         )
         select exists (select from ours)",
    )
    .bind(Uuid::now_v7())
    .bind(kind)
    .bind(reference)
    .bind(owner)
    .bind(seen.version + 1)
    .bind(event.change())
    .bind(seen.changed_at)
    .bind(other_account)
    .bind(other_owner)
    .bind(seen.balance)
    .bind(SNAPSHOT_EVERY)
    .fetch_one(&mut **tx)
    .await
}
