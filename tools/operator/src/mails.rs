//! `pymusic mails`: the mail that is not going out.

use anyhow::{Result, ensure};
use api::List;
use clap::{Args, Subcommand};
use contracts::operations::{MailIds, MailState, UnsentMail};
use reqwest::Method;
use uuid::Uuid;

use crate::{Client, print_table, printable};

/// The most mails that one call to the console lists or changes.
const PAGE: usize = 200;

#[derive(Subcommand)]
pub enum Action {
    /// List the mail that has failed, newest first (the default)
    List {
        /// List instead the mail that waits because the server is down or refuses us
        #[arg(long)]
        blocked: bool,
    },
    /// Send failed mail again
    Retry(Choice),
    /// Give up on failed or blocked mail for good. The notifications stay in the users' lists
    Discard(Choice),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Choice {
    /// Their ids
    ids: Vec<Uuid>,
    /// Every failed mail
    #[arg(long)]
    all: bool,
}

pub async fn run(action: Option<Action>, admin: &Client) -> Result<()> {
    match action.unwrap_or(Action::List { blocked: false }) {
        Action::List { blocked: false } => list(admin, MailState::Failed, "No failed mail.").await,
        Action::List { blocked: true } => list(admin, MailState::Blocked, "No blocked mail.").await,
        Action::Retry(choice) => change(admin, choice, "/admin/mails/retry", "to be sent again").await,
        Action::Discard(choice) => change(admin, choice, "/admin/mails/discard", "discarded").await,
    }
}

async fn list(admin: &Client, state: MailState, if_none: &str) -> Result<()> {
    let mails = find(admin, state).await?;
    if mails.is_empty() {
        println!("{if_none}");
        return Ok(());
    }
    let row = |UnsentMail { id, recipient, reason, tries, created_at, .. }| {
        let (written, to) = (created_at.format("%F %T"), recipient.unwrap_or_default());
        [id.to_string(), written.to_string(), printable(&to), tries.to_string(), printable(&reason)]
    };
    print_table(["id", "written (UTC)", "to", "tries", "reason"], mails.into_iter().map(row));
    Ok(())
}

async fn change(admin: &Client, choice: Choice, path: &str, outcome: &str) -> Result<()> {
    let ids = if choice.all {
        find(admin, MailState::Failed).await?.iter().rev().map(|mail| mail.id).collect()
    } else {
        choice.ids.clone()
    };
    let mut changed = Vec::new();
    for ids in ids.chunks(PAGE) {
        changed.extend(admin.post::<MailIds>(path, &MailIds { ids: ids.to_vec() }).await?.ids);
    }
    println!("{} {outcome}.", changed.len());

    let missing: Vec<_> = choice.ids.iter().filter(|id| !changed.contains(id)).map(Uuid::to_string).collect();
    ensure!(missing.is_empty(), "no such failed mail: {}", missing.join(", "));
    Ok(())
}

async fn find(admin: &Client, state: MailState) -> Result<Vec<UnsentMail>> {
    let (mut mails, mut after) = (Vec::new(), None);
    loop {
        let request = admin.request(Method::GET, &format!("/admin/mails?limit={PAGE}"));
        let page: List<UnsentMail> =
            admin.send(request.query(&[("state", state)]).query(&[("after", after)])).await?;
        mails.extend(page.items);
        let Some(next) = page.next else { return Ok(mails) };
        after = Some(next);
    }
}
