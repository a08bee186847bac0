//! What an operator sees of the mail that is not going out, and can do about it. The console calls these routes.

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use contracts::operations::{MailFilter, MailIds, MailState, UnsentMail};
use runtime::{Json, List, Page, Query, Result};
use sqlx::{AssertSqlSafe, PgPool};

use super::queue::NO_ADDRESS;
use crate::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/mails", get(list))
        .route("/mails/retry", post(retry))
        .route("/mails/discard", post(discard))
}

async fn list(
    State(app): State<App>,
    Query(filter): Query<MailFilter>,
    page: Page,
) -> Result<Json<List<UnsentMail>>> {
    let condition = match filter.state {
        MailState::Failed => "send_at is null",
        MailState::Blocked => "blocked",
    };
    // An id begins with the time at which its mail was written.
    let sql = format!(
        "select mails.id, email as recipient, text, coalesce(last_error, '') as reason, tries, created_at
         from mails join notifications using (id) left join users on users.id = user_id
         where {condition} and mails.id < $1 order by mails.id desc limit $2"
    );
    let mails = sqlx::query_as(AssertSqlSafe(sql)).bind(page.id).bind(page.rows()).fetch_all(&app.db).await?;
    Ok(Json(page.list(mails, |mail: &UnsentMail| (mail.created_at, mail.id))))
}

/// Only for failed mail. A blocked mail is retried anyway, and may be on its way right now.
async fn retry(State(app): State<App>, Json(chosen): Json<MailIds>) -> Result<Json<MailIds>> {
    let retry = sqlx::query_scalar(
        "update mails set send_at = now(), tries = 0, unconfirmed = 0
         where id = any($1) and send_at is null returning id",
    );
    let ids = retry.bind(chosen.ids).fetch_all(&app.db).await?;
    app.new_mail.wake();
    Ok(Json(MailIds { ids }))
}

/// The notification stays in the user's list.
async fn discard(State(app): State<App>, Json(chosen): Json<MailIds>) -> Result<Json<MailIds>> {
    let discard = sqlx::query_scalar(
        "delete from mails where id = any($1) and (send_at is null or blocked) returning id",
    );
    Ok(Json(MailIds { ids: discard.bind(chosen.ids).fetch_all(&app.db).await? }))
}

/// Mail whose user we have not heard of yet is counted apart. It waits for `user.registered`, and not for this service.
pub async fn gauges(db: PgPool) -> anyhow::Result<Vec<(&'static str, f64)>> {
    let (all, pending, blocked, without_address): (i64, i64, i64, i64) = sqlx::query_as(
        "select count(*), count(send_at), count(*) filter (where blocked),
                count(*) filter (where last_error = $1 and not exists (
                    select from notifications join users on users.id = user_id where notifications.id = mails.id))
         from mails",
    )
    .bind(NO_ADDRESS)
    .fetch_one(&db)
    .await?;
    Ok(vec![
        ("mails_unsent", (pending - without_address) as f64),
        ("mails_blocked", blocked as f64),
        ("mails_without_address", without_address as f64),
        ("mails_failed", (all - pending) as f64),
    ])
}
