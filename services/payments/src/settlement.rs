//! Finds out whether a top-up's card was charged, and records that. A timeout never ends a top-up, because the
//! charge may have gone through. Only an answer from the provider does.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use contracts::events::TopUpSucceeded;
use futures::future::join_all;
use idempotency::{Key, Reply};
use outbox::Outbox;
use runtime::{Result, Tx};
use sqlx::PgPool;

use crate::App;
use crate::provider::{self, Answer};
use crate::top_ups::{self, Status, TopUp};
use crate::wallet::{self, Event};

/// How often each replica looks for top-ups that are due for another attempt.
pub(crate) const PAUSE: Duration = Duration::from_secs(1);
/// How long other replicas leave a top-up alone during an attempt. Two attempts at once are safe, but wasteful.
pub(crate) const LEASE: Duration = provider::TIMEOUT.saturating_add(Duration::from_secs(2));
/// Attempts at once on each replica. It leaves most of the connection pool to requests.
const BATCH: u8 = 8;
/// The provider may forget a key after 24 hours, and a repeat would then charge again. This leaves a margin.
const KEY_LIFE: TimeDelta = TimeDelta::hours(23);
/// The provider's search lags. A payment that is not in it a day after our last call was never made.
const SEARCH_COMPLETE: TimeDelta = TimeDelta::hours(48);
/// The longest wait between calls, so that top-ups end soon after an outage does.
const MAX_CALL_DELAY: TimeDelta = TimeDelta::seconds(5);
/// The longest wait between searches, which may go on for days.
const MAX_SEARCH_DELAY: TimeDelta = TimeDelta::minutes(10);

/// Retries each top-up whose outcome is unknown, or whose request died.
pub(crate) async fn retry_unknown(app: App) -> Result<()> {
    while !app.provider.is_down() {
        let due: Vec<TopUp> = sqlx::query_as(concat!(
            "with due as (
                 select id as due_id from top_ups where status = 'pending' and next_try_at <= now()
                 order by next_try_at limit $2 for update skip locked
             )
             update top_ups set next_try_at = now() + $1 from due where id = due_id returning ",
            top_ups::columns!(),
        ))
        .bind(LEASE)
        .bind(i64::from(BATCH))
        .fetch_all(&app.db)
        .await?;
        let attempts =
            due.iter().map(|top_up| top_up.cause.clone().scope("settle top-up", attempt(&app, top_up)));
        join_all(attempts).await.into_iter().try_for_each(|result| result.map(drop))?;
        if due.len() < BATCH.into() {
            break;
        }
    }
    Ok(())
}

/// Asks the provider once, records its answer, and returns the reply for the client.
pub(crate) async fn attempt(app: &App, top_up: &TopUp) -> Result<Reply> {
    let age = Utc::now() - top_up.created_at;
    let answer = if top_up.look_up || age > KEY_LIFE {
        match app.provider.look_up(top_up).await {
            Some(answer) => answer,
            None if age > SEARCH_COMPLETE => Answer::Declined("The card was never charged.".into()),
            None => Answer::LookUp,
        }
    } else {
        app.provider.charge(top_up).await
    };
    record(&app.db, &app.outbox, top_up, answer).await
}

/// Records the provider's answer. The status, the money, the event and the key's stored reply commit together.
pub async fn record(db: &PgPool, outbox: &Outbox, top_up: &TopUp, answer: Answer) -> Result<Reply> {
    let (status, provider_id, reason) = match &answer {
        Answer::Paid(provider_id) => (Status::Succeeded, Some(provider_id), None),
        Answer::Declined(reason) => (Status::Declined, None, Some(reason)),
        Answer::Unknown | Answer::LookUp => (Status::Pending, None, None),
    };
    let look_up = matches!(answer, Answer::LookUp);
    // The next attempt comes after half of the top-up's age, so the pauses grow.
    let delay = (Utc::now() - top_up.created_at) / 2;
    let delay = delay.min(if look_up { MAX_SEARCH_DELAY } else { MAX_CALL_DELAY });

    let mut tx = db.begin().await?;
    let changed: Option<TopUp> = sqlx::query_as(concat!(
        "update top_ups
         set status = $2, provider_id = $3, reason = $4, look_up = look_up or $5, next_try_at = $6
         where id = $1 and status = 'pending' returning ",
        top_ups::columns!(),
    ))
    .bind(top_up.id)
    .bind(status)
    .bind(provider_id)
    .bind(reason)
    .bind(look_up)
    .bind(Utc::now() + delay)
    .fetch_optional(&mut *tx)
    .await?;
    let Some(top_up) = changed else {
        // Another attempt has already ended this top-up.
        return top_ups::find(&mut *tx, top_up.user_id, top_up.id).await?.reply().await;
    };

    let TopUp { id, user_id, amount, .. } = top_up;
    if status == Status::Succeeded {
        wallet::record(&mut tx, user_id, Event::ToppedUp { top_up: id, amount }).await?;
        let event = TopUpSucceeded { reference: id, user_id, amount, currency: top_up.currency.clone() };
        outbox.publish(&mut tx, &event).await?;
    }
    let reply = store_reply(&mut tx, &top_up).await?;
    tx.commit().await?;
    Ok(reply)
}

/// Stores what a repeat of the request gets. It stays provisional until the top-up ends, so that it is not pruned.
async fn store_reply(tx: &mut Tx, top_up: &TopUp) -> Result<Reply> {
    let (key, reply): (Key, _) = (top_up.idempotency_key.parse()?, top_up.reply().await?);
    let stored = if top_up.status == Status::Pending {
        key.store_provisional(tx, top_up.user_id, reply.clone(), Duration::ZERO).await
    } else {
        key.store(tx, top_up.user_id, reply.clone()).await
    };
    match stored {
        // Someone has deleted the key. That must not keep a charged card's money out of the wallet.
        Ok(_) | Err(idempotency::Error::Unclaimed) => Ok(reply),
        Err(error) => Err(error.into()),
    }
}

/// How many top-ups wait for an outcome, and how long the oldest has waited.
pub(crate) async fn gauges(db: PgPool) -> anyhow::Result<Vec<(&'static str, f64)>> {
    let (pending, oldest) = sqlx::query_as(
        "select count(*)::float8, coalesce(extract(epoch from now() - min(created_at)), 0)::float8
         from top_ups where status = 'pending'",
    )
    .fetch_one(&db)
    .await?;
    Ok(vec![("top_ups_pending", pending), ("top_ups_oldest_seconds", oldest)])
}
