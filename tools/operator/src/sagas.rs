//! `pymusic sagas`: the orders' sagas, step by step.

use anyhow::Result;
use api::List;
use chrono::SecondsFormat;
use clap::Subcommand;
use saga::Report;
use serde::Serialize;
use uuid::Uuid;

use crate::{Deployment, print_table};

#[derive(Subcommand)]
pub enum Action {
    /// List the newest sagas (the default)
    List {
        /// Only those in this state
        #[arg(long, value_parser = ["running", "undoing", "stuck", "completed", "undone"])]
        state: Option<String>,
        /// Go on from where an earlier list ended
        #[arg(long, value_name = "CURSOR")]
        after: Option<String>,
    },
    /// Show each step and undo of a saga
    Show {
        /// The saga's id, which is its order's
        id: Uuid,
    },
    /// Try an unfinished saga again now
    Retry {
        /// The saga's id, which is its order's
        id: Uuid,
    },
}

pub async fn run(action: Option<Action>, deployment: &Deployment) -> Result<()> {
    let admin = deployment.admin().await?;
    match action.unwrap_or(Action::List { state: None, after: None }) {
        Action::List { state, after } => {
            let request = admin.request(reqwest::Method::GET, "/admin/sagas");
            print_list(admin.send(request.query(&[("state", state), ("after", after)])).await?);
        }
        Action::Show { id } => print_saga(&admin.get(&format!("/admin/sagas/{id}")).await?),
        Action::Retry { id } => {
            admin.post::<Report>(&format!("/admin/sagas/{id}/retry"), &()).await?;
            println!("It is being tried again. To see how that went: {} sagas show {id}", deployment.cli);
        }
    }
    Ok(())
}

fn print_list(page: List<Report>) {
    let row = |saga: Report| {
        let started = saga.started_at.to_rfc3339_opts(SecondsFormat::Secs, true);
        [saga.id.to_string(), started, word(saga.state), word(saga.step), word(saga.reason), word(saga.error)]
    };
    print_table(["id", "started", "state", "step", "reason", "error"], page.items.into_iter().map(row));
    if let Some(next) = page.next {
        println!("\nFor older ones, add: --after {next}");
    }
}

fn print_saga(saga: &Report) {
    let reason = saga.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    println!("Saga     {} {}\nState    {}{reason}", saga.name, saga.id, word(saga.state));
    println!("Started  {}", saga.started_at.to_rfc3339_opts(SecondsFormat::Millis, true));
    println!("Data     {}", saga.data);
    if let Some(error) = &saga.error {
        let step = saga.step.as_deref().unwrap_or("the outcome");
        println!("Failing  {step}, {} times so far: {error}", saga.failures);
    }
    println!();
    let row = |saga::Entry { step, action, outcome, failures, error, at }: &saga::Entry| {
        let after = format!("{} ms", (*at - saga.started_at).num_milliseconds());
        [after, word(action), word(step), word(outcome), failures.to_string(), word(error)]
    };
    let header = ["after", "action", "step", "outcome", "failures", "last error"];
    print_table(header, saga.history.iter().map(row));
}

/// A value as the API spells it, or nothing for `None`.
fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}
