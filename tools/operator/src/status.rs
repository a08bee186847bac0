//! `pymusic status`: which services answer, and how far behind they are.

use std::time::Duration;

use anyhow::{Context, Result};
use contracts::operations::{ServiceStatus, SystemStatus};

use crate::{Deployment, print_table};

/// People ask for the status when something is frozen, so it must not wait for long.
const TIMEOUT: Duration = Duration::from_secs(15);

pub async fn print_status(deployment: &Deployment, json: bool) -> Result<()> {
    let ask = async { deployment.admin().await?.get("/admin/status").await };
    let answer = tokio::time::timeout(TIMEOUT, ask).await.ok();
    let report =
        answer.with_context(|| format!("no answer from {} in {TIMEOUT:?}", deployment.gateway))??;
    if json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print_report(&report);
    }
    Ok(())
}

fn print_report(report: &SystemStatus) {
    let header = ["service", "answering", "unsent events", "breakers not closed"];
    print_table(header, report.services.iter().map(service_row));
    println!();
    let lags = report.consumers.iter().map(|consumer| [consumer.name.clone(), or_unknown(consumer.lag)]);
    print_table(["consumer", "lag"], lags);
    println!("\nDead letters  {}\nStuck sagas   {}", report.dead_letters, report.stuck_sagas);
    println!("Failed mail   {}", or_unknown(report.failed_mails));
    println!("Blocked mail  {}", or_unknown(report.blocked_mails));
}

fn or_unknown(count: Option<impl ToString>) -> String {
    count.map_or("unknown".into(), |count| count.to_string())
}

fn service_row(service: &ServiceStatus) -> [String; 4] {
    let answers = || service.replicas.iter().flatten();
    let unsent = answers().find_map(|status| status.figures.get("outbox_depth"));
    let not_closed = answers().flat_map(|status| &status.breakers).filter(|(_, state)| *state != "closed");
    [
        service.name.clone(),
        format!("{} of {}", answers().count(), service.replicas.len()),
        unsent.map(f64::to_string).unwrap_or_default(),
        not_closed.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", "),
    ]
}
