//! Sends the mail that handlers have written as rows.
//!
//! SMTP cannot join a transaction. So a crash between sending a mail and deleting its row sends it again,
//! with the same `Message-ID`, which mail programs use to show it once.

mod message;
pub mod operator;
mod queue;
mod refusal;
mod server;
mod smtp;
mod transport;

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lettre::message::Mailbox;
use settings::PublicUrl;
use sqlx::PgPool;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};
use url::Url;
use worker::Found;

use self::queue::Mail;
use self::smtp::Session;
use self::transport::{Transport, Unsent};
use crate::{App, queue_worker};

/// Mails sent side by side, each on a connection of its own. Servers refuse many more from one client.
const AT_ONCE: u32 = 8;
/// Keeps a long queue from flooding a server that refuses us.
const PAUSE_IN_AN_OUTAGE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    Normal,
    /// Part of a large fan-out, which must not delay a receipt or a small show's mail.
    Bulk,
}

#[derive(clap::Args)]
pub struct MailSettings {
    #[arg(env = "PYMUSIC_SMTP_URL")]
    smtp_url: Url,
    /// The default is what RFC 5321 asks for in section 4.5.3.2.6. A server that is still checking a mail when we
    /// give up delivers it all the same, and then our retry too.
    #[arg(env = "PYMUSIC_SMTP_TIMEOUT_SECONDS", default_value = "600")]
    confirm_seconds: NonZeroU16,
    #[arg(env = "PYMUSIC_MAIL_FROM", default_value = "Py.Music <no-reply@pymusic.test>")]
    sender: Mailbox,
    #[arg(env = "PYMUSIC_PUBLIC_URL")]
    public_url: PublicUrl,
}

pub struct Mailer {
    transport: Transport,
    sender: Mailbox,
    public_url: PublicUrl,
}

impl Mailer {
    pub fn new(settings: MailSettings) -> Result<Self> {
        let confirm_timeout = Duration::from_secs(settings.confirm_seconds.get().into());
        let transport =
            Transport::new(&settings.smtp_url, confirm_timeout).context("PYMUSIC_SMTP_URL is not valid")?;
        Ok(Self { transport, sender: settings.sender, public_url: settings.public_url })
    }
}

/// Starts a task for each mail that is due, up to [`AT_ONCE`]. A mail that is slow holds up only its own task.
pub async fn run(app: App, mailer: Mailer, stop: CancellationToken) {
    let (mailer, permits) = (Arc::new(mailer), Arc::new(Semaphore::new(AT_ONCE as usize)));
    let start_task = || async {
        let Ok(permit) = permits.clone().try_acquire_owned() else { return Ok(Found::Nothing) };
        let Some(first) = queue::lease_next(&app.db).await? else { return Ok(Found::Nothing) };
        let (db, mailer, stop) = (app.db.clone(), mailer.clone(), stop.clone());
        tokio::spawn(async move {
            if let Err(error) = send_until_idle(&db, &mailer, first, &stop).await {
                warn!("cannot send mail, and will try again: {error:#}");
                stop.run_until_cancelled(sleep(PAUSE_IN_AN_OUTAGE)).await;
            }
            drop(permit);
        });
        anyhow::Ok(Found::More)
    };
    queue_worker("send-mail", &app.new_mail).run(stop.clone(), start_task).await;
    // Lets the mails that are being sent end, or they would be sent again after the restart.
    let _all = permits.acquire_many(AT_ONCE).await;
}

/// Sends `first`, and then whatever else is due, over one connection.
async fn send_until_idle(db: &PgPool, mailer: &Mailer, first: Mail, stop: &CancellationToken) -> Result<()> {
    let (mut session, mut next) = (Session::default(), Some(first));
    while let Some(mail) = next {
        mail.cause.clone().scope("mail", send(db, mailer, &mut session, &mail)).await?;
        next = if stop.is_cancelled() { None } else { queue::lease_next(db).await? };
    }
    session.close().await;
    Ok(())
}

/// Tries one mail, and records the outcome. It fails in an outage, which makes its task pause.
async fn send(db: &PgPool, mailer: &Mailer, session: &mut Session, mail: &Mail) -> Result<()> {
    let Some(address) = &mail.email else { return Ok(mail.wait_for_address(db).await?) };
    let outcome = match message::compose(mailer, mail, address) {
        Ok(message) => mail.while_leased(db, mailer.transport.send(session, mail.id, &message)).await,
        Err(error) => Err(Unsent::ForGood(format!("{error:#}"))),
    };
    let Err(unsent) = outcome else {
        mail.delete(db).await?;
        debug!(mail = %mail.id, "sent");
        return Ok(());
    };
    let retry_in = mail.record(db, &unsent).await?;
    // The reason stays out of the log, because servers quote the address in it.
    if let Unsent::Outage(_) = unsent {
        bail!(
            "the mail server is down, or its refusal may be meant for us; `pymusic mails list --blocked` says why"
        );
    }
    warn!(mail = %mail.id, ?retry_in, "a mail was not accepted; `mails.last_error` says why");
    Ok(())
}
