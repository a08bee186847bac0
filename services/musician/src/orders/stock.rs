//! The copies of a limited edition. Each is free, reserved by an order in progress, or sold.
//!
//! A reserved copy may come back: its buyer may have no money, or own the release already. So an order that finds
//! no free copy waits, and the edition is sold out only when every copy is sold.

use saga::Tx;

use super::purchase::Purchase;

/// Each waiting order costs a query every few seconds, so one account may have only this many for a release.
pub const MAX_WAITING_PER_BUYER: i64 = 1_000;

pub enum Reservation {
    Made,
    /// The unsold copies are reserved, or are kept for buyers with a higher priority.
    NotYet,
    SoldOut,
}

pub async fn reserve(tx: &mut Tx, order: &Purchase) -> sqlx::Result<Reservation> {
    if take_free_copy(tx, order).await? {
        return Ok(Reservation::Made);
    }
    // One statement, so that a copy which is coming back is seen either as reserved or as free.
    let sold_out = sqlx::query_scalar(
        "select copies_left = 0
                and not exists (select from orders where release_id = $1 and status = 'pending' and reserved)
         from releases where id = $1",
    );
    let sold_out = sold_out.bind(order.release_id).fetch_one(&mut **tx).await?;
    Ok(if sold_out { Reservation::SoldOut } else { Reservation::NotYet })
}

/// Reserves a copy if one is free. A buyer whose earlier orders were undone, and so returned their copies, goes
/// behind the waiting buyers who have returned fewer. Otherwise an account with no money could keep the last copy
/// reserved for ever, by ordering again and again.
async fn take_free_copy(tx: &mut Tx, order: &Purchase) -> sqlx::Result<bool> {
    let taken = sqlx::query(
        "with ours as (
             select times from returned_copies where release_id = $1 and buyer_id = $2
         ), ahead as (
             select distinct waiting.buyer_id
             from orders as waiting left join returned_copies as theirs using (release_id, buyer_id)
             where exists (select from ours) and release_id = $1 and status = 'pending' and not reserved
               and coalesce(theirs.times, 0) < (select times from ours)
         ), taken as (
             update releases set copies_left = copies_left - 1
             where id = $1 and copies_left > 0 and copies_left > (select count(*) from ahead)
             returning id
         )
         update orders set reserved = true where id = $3 and exists (select from taken)",
    );
    let taken = taken.bind(order.release_id).bind(order.buyer_id).bind(order.order_id);
    Ok(taken.execute(&mut **tx).await?.rows_affected() == 1)
}

pub async fn put_back(tx: &mut Tx, order: &Purchase) -> sqlx::Result<()> {
    let put_back = sqlx::query(
        "with freed as (update releases set copies_left = copies_left + 1 where id = $1 returning id)
         insert into returned_copies (release_id, buyer_id, times) select id, $2, 1 from freed
         on conflict (release_id, buyer_id) do update set times = returned_copies.times + 1",
    );
    put_back.bind(order.release_id).bind(order.buyer_id).execute(&mut **tx).await?;
    Ok(())
}

/// How many of this buyer's orders for this release have no copy yet.
pub async fn waiting_orders(tx: &mut Tx, order: &Purchase) -> sqlx::Result<i64> {
    let count = sqlx::query_scalar(
        "select count(*) from orders where release_id = $1 and buyer_id = $2 and status = 'pending' and not reserved",
    );
    count.bind(order.release_id).bind(order.buyer_id).fetch_one(&mut **tx).await
}
