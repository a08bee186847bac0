//! Ends subscriptions on a timer, in the three cases that no event announces: the term is over, the payment never
//! came, or the show was deleted. A show that the monolith deletes arrives as a copied row, with no event.

use std::time::Duration;

use anyhow::Result;
use contracts::events::{SubscriptionExpired, SubscriptionFailed};
use events::Event;
use sqlx::Postgres;
use sqlx::postgres::PgArguments;
use sqlx::query::QueryAs;

use super::Subscription;
use super::saga::REQUEST_LIFE;
use crate::App;

/// How soon a deleted show's subscribers are refunded.
pub const PAUSE: Duration = Duration::from_secs(2);
/// Subscriptions in one transaction of a sweep, so that a large show holds no locks for long.
const BATCH: u16 = 500;

const EXPIRE_FINISHED: &str = "
    update subscriptions set status = 'expired' where id = any (array (
        select id from subscriptions where status = 'active' and expires_at <= now()
        limit $1 for update skip locked
    )) returning *";

const FAIL_UNANSWERED: &str = "
    update subscriptions set status = 'failed' where id = any (array (
        select id from subscriptions where status = 'pending' and created_at <= now() - $1
        limit $2 for update skip locked
    )) returning *";

const FAIL_FOR_DELETED_SHOWS: &str = "
    update subscriptions set status = 'failed' where id = any (array (
        select subscriptions.id from subscriptions join shows on shows.id = show_id
        where deleted and status in ('pending', 'active')
        limit $1 for update of subscriptions skip locked
    )) returning *";

pub async fn run(app: App) -> Result<()> {
    // Expiry comes first. Otherwise a subscription that ran its full term would be refunded if its show is now deleted.
    end_all(&app, || sqlx::query_as(EXPIRE_FINISHED), expired).await?;
    end_all(&app, || sqlx::query_as(FAIL_UNANSWERED).bind(REQUEST_LIFE), failed).await?;
    end_all(&app, || sqlx::query_as(FAIL_FOR_DELETED_SHOWS), failed).await
}

fn expired(subscription: Subscription) -> SubscriptionExpired {
    let Subscription { id, listener_id, show_id, show_title, .. } = subscription;
    SubscriptionExpired { subscription_id: id, listener_id, show_id, show_title }
}

/// Podcasts need not know whether the wallet was charged. Payments does, and refunds only what it took.
pub(super) fn failed(subscription: Subscription) -> SubscriptionFailed {
    let Subscription { id, listener_id, show_id, show_title, .. } = subscription;
    SubscriptionFailed { subscription_id: id, listener_id, show_id, show_title }
}

/// Runs `batch`, whose last parameter is its limit, until nothing is left. Each row commits with its event.
async fn end_all<E: Event>(
    app: &App,
    batch: impl Fn() -> QueryAs<'static, Postgres, Subscription, PgArguments>,
    event: fn(Subscription) -> E,
) -> Result<()> {
    loop {
        let mut tx = app.db.begin().await?;
        let ended = batch().bind(i64::from(BATCH)).fetch_all(&mut *tx).await?;
        let events: Vec<E> = ended.into_iter().map(event).collect();
        app.outbox.publish_all(&mut tx, &events).await?;
        tx.commit().await?;
        if events.len() < BATCH.into() {
            return Ok(());
        }
    }
}

/// Counts the subscriptions that wait for payments or for the sweep.
pub async fn gauges(app: App) -> Result<Vec<(&'static str, f64)>> {
    let count: i64 = sqlx::query_scalar(
        "select (select count(*) from subscriptions where status = 'pending')
              + (select count(*) from subscriptions join shows on shows.id = show_id
                 where deleted and status = 'active')",
    )
    .fetch_one(&app.db)
    .await?;
    Ok(vec![("subscriptions_unfinished", count as f64)])
}
