//! The table `mails` as a queue: who may send a mail, and when one is tried again.

use std::pin::pin;
use std::time::Duration;

use chrono::{DateTime, Utc};
use events::Cause;
use sqlx::{FromRow, PgPool};
use tokio::time::timeout;
use tracing::warn;
use uuid::Uuid;

use super::transport::Unsent;

/// No other task takes a mail for this long. It is short, so that the mail of a replica that died soon goes out.
const LEASE: Duration = Duration::from_secs(10);
/// Several renewals in a row can fail before the lease runs out.
const RENEW_EVERY: Duration = Duration::from_secs(2);
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A mail that is long overdue is looked at less often: after ten minutes, every twelve seconds.
const LOOKS_PER_WAIT: u32 = 50;
/// Over three days of refusals, about what mail servers allow each other.
const MAX_ATTEMPTS: i32 = 1000;
/// The wait after each attempt that got no answer. They are few, because every such attempt may deliver a copy.
const UNCONFIRMED_WAITS: [Duration; 3] = [SHORTEST_WAIT, Duration::from_secs(20), LONGEST_WAIT];
pub const NO_ADDRESS: &str = "the address has not arrived yet";

#[derive(FromRow)]
pub struct Mail {
    pub id: Uuid,
    pub text: String,
    /// `None` if `user.registered` has not arrived yet. It is on another topic than the event that led to this mail.
    pub email: Option<String>,
    pub name: Option<String>,
    #[sqlx(json)]
    pub cause: Cause,
    created_at: DateTime<Utc>,
    tries: i32,
    unconfirmed: i32,
}

/// Takes the mail that is next, if any is due. Each attempt at a blocked mail makes its task pause, so new mail goes
/// first.
pub async fn lease_next(db: &PgPool) -> sqlx::Result<Option<Mail>> {
    let lease = sqlx::query_as(
        "with leased as (
             update mails set send_at = now() + $1
             where id = (select id from mails where send_at <= now() order by blocked, bulk, send_at
                         limit 1 for update skip locked)
             returning id, cause, tries, unconfirmed
         )
         select leased.id, text, email, name, cause, created_at, tries, unconfirmed
         from leased join notifications using (id) left join users on users.id = user_id",
    );
    lease.bind(LEASE).fetch_optional(db).await
}

impl Mail {
    /// Renews the lease for as long as `work` runs. A server may take minutes to confirm a mail.
    pub async fn while_leased<T>(&self, db: &PgPool, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            if let Ok(outcome) = timeout(RENEW_EVERY, &mut work).await {
                return outcome;
            }
            let renew =
                sqlx::query("update mails set send_at = now() + $2 where id = $1 and send_at is not null");
            if !matches!(timeout(RENEW_EVERY, renew.bind(self.id).bind(LEASE).execute(db)).await, Ok(Ok(_))) {
                warn!(mail = %self.id, "cannot renew the lease of a mail that is being sent");
            }
        }
    }

    pub async fn delete(&self, db: &PgPool) -> sqlx::Result<()> {
        sqlx::query("delete from mails where id = $1").bind(self.id).execute(db).await.map(drop)
    }

    pub async fn wait_for_address(&self, db: &PgPool) -> sqlx::Result<()> {
        let postpone = sqlx::query("update mails set send_at = now() + $2, last_error = $3 where id = $1");
        postpone.bind(self.id).bind(self.wait_by_age()).bind(NO_ADDRESS).execute(db).await.map(drop)
    }

    /// Records an attempt that failed, and returns the wait until the next. With no wait, the mail is left to an
    /// operator.
    pub async fn record(&self, db: &PgPool, unsent: &Unsent) -> sqlx::Result<Option<Duration>> {
        let (wait, reason) = match unsent {
            Unsent::Outage(reason) => (Some(self.wait_by_age()), reason),
            Unsent::ForNow(reason) => (self.wait_by_tries(), reason),
            Unsent::Unconfirmed(reason) => {
                (UNCONFIRMED_WAITS.get(self.unconfirmed as usize).copied(), reason)
            }
            Unsent::ForGood(reason) => (None, reason),
        };
        let blocked = matches!(unsent, Unsent::Outage(_));
        sqlx::query(
            "update mails set send_at = now() + $2, last_error = $3, blocked = $4, tries = $5, unconfirmed = $6
             where id = $1",
        )
        .bind(self.id)
        .bind(wait)
        .bind(reason.replace('\0', ""))
        .bind(blocked)
        // An outage uses up no attempts, however long it lasts.
        .bind(self.tries + i32::from(!blocked))
        .bind(self.unconfirmed + i32::from(matches!(unsent, Unsent::Unconfirmed(_))))
        .execute(db)
        .await?;
        Ok(wait)
    }

    /// For when nothing is wrong with the mail itself.
    fn wait_by_age(&self) -> Duration {
        let age = (Utc::now() - self.created_at).to_std().unwrap_or_default();
        (age / LOOKS_PER_WAIT).clamp(SHORTEST_WAIT, LONGEST_WAIT)
    }

    /// It starts at a second, and doubles.
    fn wait_by_tries(&self) -> Option<Duration> {
        let wait = Duration::from_secs(2_u64.saturating_pow(self.tries.unsigned_abs()));
        (self.tries + 1 < MAX_ATTEMPTS).then_some(wait.min(LONGEST_WAIT))
    }
}
