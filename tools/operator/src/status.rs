//! `pymusic status`: what runs, and how far behind it is.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use contracts::operations::{ServiceStatus, SystemStatus};

use super::{Client, print_table};
use crate::stack::Stack;

/// People ask for the status when something is frozen, so it must not wait for long.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Status {
    /// Print addresses, secrets and process ids, for a script. This works whatever is down
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, stack: &Stack) -> Result<()> {
        if self.json {
            println!("{}", serde_json::to_string_pretty(stack)?);
            return Ok(());
        }
        println!("Gateway  {}{}", stack.gateway, if stack.ready { "" } else { " (starting)" });
        println!("Admin    {}  {}", stack.admin.email, stack.admin.password);
        println!("Kafka    {}", stack.kafka);
        if let Some(mail) = &stack.mail {
            println!("Mail     {mail}");
        }
        if stack.supervisor.is_some() {
            println!();
            let rows = stack.processes.iter().map(|(name, ids)| [name.clone(), describe(stack, ids)]);
            print_table(["name", "processes"], rows);
        }

        println!();
        let ask = async { Client::admin(stack).await?.get("/admin/status").await };
        match tokio::time::timeout(PATIENCE, ask).await.context("no answer in time").flatten() {
            Ok(report) => print_report(&report),
            Err(error) => println!("Lag, dead letters, sagas and mail are unknown: {error:#}"),
        }
        Ok(())
    }
}

fn describe(stack: &Stack, ids: &[u32]) -> String {
    let describe = |id| if stack.paused.contains(id) { format!("{id} (paused)") } else { format!("{id}") };
    if ids.is_empty() { "down".into() } else { ids.iter().map(describe).collect::<Vec<_>>().join(", ") }
}

fn print_report(report: &SystemStatus) {
    print_table(
        ["service", "answering", "unsent events", "breakers not closed"],
        report.services.iter().map(service_row),
    );
    println!();
    print_table(
        ["consumer", "lag"],
        report.consumers.iter().map(|consumer| [consumer.name.clone(), or_unknown(consumer.lag)]),
    );
    println!("\nDead letters  {}\nStuck sagas   {}", report.dead_letters, report.stuck_sagas);
    println!(
        "Failed mail   {}\nBlocked mail  {}",
        or_unknown(report.failed_mails),
        or_unknown(report.blocked_mails)
    );
}

fn or_unknown(count: Option<impl ToString>) -> String {
    count.map_or("unknown".into(), |count| count.to_string())
}

fn service_row(service: &ServiceStatus) -> [String; 4] {
    let answers = || service.replicas.iter().flatten();
    let unsent = answers().find_map(|status| status.figures.get("outbox_depth"));
    let tripped = answers().flat_map(|status| &status.breakers).filter(|(_, state)| *state != "closed");
    [
        service.name.clone(),
        format!("{} of {}", answers().count(), service.replicas.len()),
        unsent.map(f64::to_string).unwrap_or_default(),
        tripped.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", "),
    ]
}
