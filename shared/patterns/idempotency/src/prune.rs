//! Forgets old keys.

use std::time::Duration;

use sqlx::PgPool;

/// Keys deleted in one statement, so that each transaction is short.
const BATCH: u32 = 5_000;

/// Deletes the keys whose outcome was stored more than `age` ago, and says how many. A repeat is then a new request.
///
/// A key with a provisional reply stays, however old it is: its client is still asking for the outcome. Any number
/// of replicas may prune at once, and a call that is cut short keeps what it has done.
pub async fn prune(pool: &PgPool, age: Duration) -> sqlx::Result<u64> {
    let mut total = 0;
    loop {
        let batch = sqlx::query(
            "delete from idempotency_keys where ctid = any(array(
                 select ctid from idempotency_keys
                 where running_until is null and stored_at < now() - make_interval(secs => $1)
                 order by stored_at limit $2 for update skip locked))",
        );
        let deleted =
            batch.bind(age.as_secs_f64()).bind(i64::from(BATCH)).execute(pool).await?.rows_affected();
        total += deleted;
        if deleted < BATCH.into() {
            return Ok(total);
        }
    }
}
