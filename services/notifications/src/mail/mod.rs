//! Sends the mail that handlers have written as rows.
//!
//! SMTP cannot join a transaction. So a crash between sending a mail and deleting its row sends it again,
//! with the same `Message-ID`, which mail programs use to show it once.

mod message;
mod transport;

use std::time::Duration;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use events::Cause;
use futures::future::join_all;
use lettre::message::Mailbox;
use runtime::{PublicUrl, settings};
use sqlx::{FromRow, PgPool};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};
use uuid::Uuid;

use self::transport::{SEND_TIMEOUT, Transport, Unsent};
use crate::App;

const DEFAULT_SENDER: &str = "Py.Music <no-reply@pymusic.test>";
/// Mails sent side by side, each on a connection of its own. Servers refuse many more from one client.
const AT_ONCE: i64 = 8;
/// No other replica takes a mail for this long, which outlasts any one try.
const LEASE: Duration = SEND_TIMEOUT.saturating_add(Duration::from_secs(5));
/// The wait when nothing is wrong with the mail: its address is not here yet, or the server is down.
const SHORT_WAIT: Duration = Duration::from_secs(2);
/// The wait after a refusal starts at a second, and doubles up to this.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// An address that is long overdue is looked for less often: after ten minutes, every twelve seconds.
const LOOKS_PER_WAIT: u32 = 50;
const NO_ADDRESS: &str = "the address has not arrived yet";
/// Over three days of refusals, about what mail servers allow each other.
const MAX_TRIES: i32 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    Normal,
    /// Part of a large fan-out, which must not delay a receipt or a small show's mail.
    Bulk,
}

pub struct Mailer {
    transport: Transport,
    sender: Mailbox,
    public_url: PublicUrl,
}

impl Mailer {
    pub fn from_env() -> Result<Self> {
        Ok(Self {
            transport: settings::required("PYMUSIC_SMTP_URL")?,
            sender: settings::optional("PYMUSIC_MAIL_FROM")?.unwrap_or(DEFAULT_SENDER.parse()?),
            public_url: PublicUrl::from_env()?,
        })
    }
}

#[derive(FromRow)]
struct Mail {
    id: Uuid,
    text: String,
    created_at: DateTime<Utc>,
    /// Topics are not in order with each other, so the user may not be known yet.
    email: Option<String>,
    name: Option<String>,
    tries: i32,
    #[sqlx(json)]
    cause: Cause,
}

pub async fn run(app: App, mailer: Mailer, stop: CancellationToken) {
    app.mail_worker.run(stop, || send_some(&app.db, &mailer)).await;
}

async fn send_some(db: &PgPool, mailer: &Mailer) -> Result<bool> {
    let mails: Vec<Mail> = sqlx::query_as(
        "with leased as (
             update mails set send_at = now() + $2
             where id = any(array(
                 select id from mails where send_at <= now() order by bulk, send_at limit $1 for update skip locked))
             returning id, tries, cause
         )
         select leased.*, text, created_at, email, name
         from leased join notifications using (id) left join users on users.id = user_id",
    )
    .bind(AT_ONCE)
    .bind(LEASE)
    .fetch_all(db)
    .await?;

    let sending: Vec<_> =
        mails.iter().map(|mail| mail.cause.clone().scope("mail", send(db, mailer, mail))).collect();
    join_all(sending).await.into_iter().collect::<Result<()>>()?;
    Ok(!mails.is_empty())
}

/// Tries one mail, and records the outcome. It fails if the server is down, which makes the worker pause.
async fn send(db: &PgPool, mailer: &Mailer, mail: &Mail) -> Result<()> {
    let Some(address) = &mail.email else {
        let waited = (Utc::now() - mail.created_at).to_std().unwrap_or_default();
        let wait = (waited / LOOKS_PER_WAIT).clamp(SHORT_WAIT, LONGEST_WAIT);
        return postpone(db, mail.id, mail.tries, Some(wait), NO_ADDRESS).await;
    };
    let outcome = match message::compose(mailer, mail, address) {
        Ok(message) => mailer.transport.send(mail.id, message).await,
        Err(error) => Err(Unsent::ForGood(format!("{error:#}"))),
    };
    let (wait, reason) = match outcome {
        Ok(()) => {
            sqlx::query("delete from mails where id = $1").bind(mail.id).execute(db).await?;
            debug!(mail = %mail.id, "sent");
            return Ok(());
        }
        Err(Unsent::Outage(reason)) => {
            postpone(db, mail.id, mail.tries, Some(SHORT_WAIT), &reason).await?;
            bail!("cannot send mail: {reason}");
        }
        Err(Unsent::ForNow(reason)) if mail.tries + 1 < MAX_TRIES => {
            let wait = Duration::from_secs(2_u64.saturating_pow(mail.tries.unsigned_abs()));
            (Some(wait.min(LONGEST_WAIT)), reason)
        }
        Err(Unsent::ForNow(reason) | Unsent::ForGood(reason)) => (None, reason),
    };
    // The reason stays out of the log, because servers quote the address in it.
    warn!(mail = %mail.id, retry_in = ?wait, "a mail was not accepted; `mails.last_error` says why");
    postpone(db, mail.id, mail.tries + 1, wait, &reason).await
}

/// With no wait, the mail has failed for good.
async fn postpone(db: &PgPool, id: Uuid, tries: i32, wait: Option<Duration>, reason: &str) -> Result<()> {
    sqlx::query("update mails set tries = $2, send_at = now() + $3, last_error = $4 where id = $1")
        .bind(id)
        .bind(tries)
        .bind(wait)
        .bind(reason.replace('\0', ""))
        .execute(db)
        .await?;
    Ok(())
}

/// Mail that lacks its address is counted apart, since nothing in this service can move it.
pub async fn figures(db: PgPool) -> Result<Vec<(&'static str, f64)>> {
    let (all, pending, without_address): (i64, i64, i64) = sqlx::query_as(
        "select count(*), count(send_at), count(*) filter (where last_error = $1 and not exists (
                    select from notifications join users on users.id = user_id where notifications.id = mails.id))
         from mails",
    )
    .bind(NO_ADDRESS)
    .fetch_one(&db)
    .await?;
    Ok(vec![
        ("mails_unsent", (pending - without_address) as f64),
        ("mails_without_address", without_address as f64),
        ("mails_failed", (all - pending) as f64),
    ])
}
