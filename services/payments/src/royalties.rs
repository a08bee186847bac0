//! Royalties: what artists and authors earn from sales and plays.
//!
//! Royalties cannot be spent, so their writers check no balance and never wait for each other. Entries can then
//! commit out of order: one stamped 12:00:00 may commit after a snapshot of 12:00:01 was taken without it. So each
//! entry also adds a row to `royalty_arrivals`. Reads ignore every snapshot from that row's time on, until
//! [`take_snapshots`] has taken those again.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use contracts::events::TrackPlayed;
use events::Envelope;
use runtime::Tx;
use sqlx::{PgExecutor, PgPool};
use uuid::Uuid;

use crate::wallet::SNAPSHOT_EVERY;

/// What Py.Music, the `house` account, pays for a play, in minor units.
pub const PER_PLAY: i64 = 10;
/// How often snapshots are brought up to date. A longer pause leaves more entries for each read to add up.
pub(crate) const SNAPSHOT_PAUSE: Duration = Duration::from_secs(2);

/// Pays for a batch of plays. The inbox has removed the repeats.
///
/// Playing your own track earns nothing, or an account could make money by calling `POST /plays` in a loop.
pub async fn pay_for_plays(tx: &mut Tx, _: &(), plays: &[Envelope<TrackPlayed>]) -> anyhow::Result<()> {
    let (mut earned, mut unpaid) = (HashMap::new(), Vec::new());
    for Envelope { data: play, .. } in plays {
        if play.user_id == play.payee_id {
            unpaid.push(play.payee_id);
        } else {
            *earned.entry(play.payee_id).or_default() += PER_PLAY;
        }
    }
    if !unpaid.is_empty() {
        count_unpaid(tx, &unpaid).await?;
    }
    Ok(pay(tx, earned).await?)
}

/// Writes one movement for each payee: a credit to their royalties, and an equal debit to the house.
async fn pay(tx: &mut Tx, earned: HashMap<Uuid, i64>) -> sqlx::Result<()> {
    let (payees, amounts): (Vec<Uuid>, Vec<i64>) = earned.into_iter().unzip();
    let movements: Vec<Uuid> = payees.iter().map(|_| Uuid::now_v7()).collect();
    sqlx::query(
        "insert into entries (movement, kind, account, owner, amount, at)
         select movement, 'plays', side.account, side.owner, side.amount, statement_timestamp()
         from unnest($1::uuid[], $2::uuid[], $3::bigint[]) as earned (movement, payee, amount),
              lateral (values ('royalties', payee, amount), ('house', null, -amount))
                  as side (account, owner, amount)",
    )
    .bind(movements)
    .bind(payees)
    .bind(amounts)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// With this count the audit can tell a play that earned nothing from one that was lost.
async fn count_unpaid(tx: &mut Tx, payees: &[Uuid]) -> sqlx::Result<()> {
    // Ordered, so that two batches lock rows in the same order.
    let count = sqlx::query(
        "insert into unpaid_plays (owner, plays)
         select owner, count(*) from unnest($1::uuid[]) as owner group by owner order by owner
         on conflict (owner) do update set plays = unpaid_plays.plays + excluded.plays",
    );
    count.bind(payees).execute(&mut **tx).await?;
    Ok(())
}

/// What `owner` had earned by `time`.
pub async fn balance(db: impl PgExecutor<'_>, owner: Uuid, time: DateTime<Utc>) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "with snapshot as (
             select balance, at from royalty_snapshots
             where owner = $1 and at <= $2
               and at < coalesce((select min(at) from royalty_arrivals where owner = $1), 'infinity')
             order by at desc limit 1
         )
         select coalesce((select balance from snapshot), 0) + coalesce(sum(amount), 0)::bigint
         from entries
         where owner = $1 and account = 'royalties'
           and at > coalesce((select at from snapshot), '-infinity') and at <= $2",
    )
    .bind(owner)
    .bind(time)
    .fetch_one(db)
    .await
}

/// Drops the snapshots that may lack a late entry, and takes new ones up to the present.
pub async fn take_snapshots(db: PgPool) -> sqlx::Result<()> {
    let mut tx = db.begin().await?;
    // One replica at a time: another could build on a snapshot that this one is dropping.
    let lock =
        sqlx::query_scalar("select pg_try_advisory_xact_lock('royalty_snapshots'::regclass::oid::bigint)");
    let locked: bool = lock.fetch_one(&mut *tx).await?;
    if locked {
        let owners = drop_stale_snapshots(&mut tx).await?;
        extend_snapshots(&mut tx, &owners).await?;
    }
    tx.commit().await
}

async fn drop_stale_snapshots(tx: &mut Tx) -> sqlx::Result<Vec<Uuid>> {
    sqlx::query_scalar(
        "with arrived as (delete from royalty_arrivals returning owner, at),
         earliest as (select owner, min(at) as at from arrived group by owner),
         stale as (
             delete from royalty_snapshots as snapshot using earliest
             where snapshot.owner = earliest.owner and snapshot.at >= earliest.at
         )
         select owner from earliest",
    )
    .fetch_all(&mut **tx)
    .await
}

async fn extend_snapshots(tx: &mut Tx, owners: &[Uuid]) -> sqlx::Result<()> {
    // A snapshot must include every entry with its timestamp. `sum … over (order by at)` does: it adds ties together.
    sqlx::query(
        "insert into royalty_snapshots (owner, at, balance)
         select payee, since.at, coalesce(last.balance, 0) + since.total
         from unnest($1::uuid[]) as payee
         left join lateral (
             select balance, at from royalty_snapshots where owner = payee order by at desc limit 1
         ) as last on true
         cross join lateral (
             select at, sum(amount) over by_time as total, row_number() over by_time as number
             from entries
             where owner = payee and account = 'royalties' and at > coalesce(last.at, '-infinity')
             window by_time as (order by at)
         ) as since
         where since.number % $2 = 0
         on conflict do nothing",
    )
    .bind(owners)
    .bind(SNAPSHOT_EVERY)
    .execute(&mut **tx)
    .await?;
    Ok(())
}
