//! What the console itself can tell the audit: which services there are, whether they are at rest, and whether
//! the slices' copies match.

use std::time::{Duration, Instant};

use anyhow::Result;
use api::List;
use contracts::operations::SystemStatus;
use contracts::strangler::{Phase, SliceReport};
use handover::Comparison;

use crate::answer::NoAnswer;
use crate::findings::Findings;
use operator::{Client, Refusal};

const POLL_PERIOD: Duration = Duration::from_millis(500);

/// Waits until the system is at rest. If it is not after `timeout`, the findings say why.
pub async fn settle(admin: &Client, timeout: Duration) -> Findings {
    let started = Instant::now();
    let mut findings = Findings::default();
    loop {
        match admin.get::<SystemStatus>("/admin/status").await {
            Ok(status) if status.settled => return findings,
            _ if started.elapsed() < timeout => tokio::time::sleep(POLL_PERIOD).await,
            Ok(status) => break explain(&status, &mut findings),
            Err(error) => break findings.add(format!("the console gives no status: {error:#}")),
        }
    }
    findings
}

fn explain(status: &SystemStatus, findings: &mut Findings) {
    for service in &status.services {
        if service.replicas.iter().flatten().all(|replica| replica.figures_missing) {
            findings.add(format!("{} is down, or cannot reach its database", service.name));
        }
    }
    for consumer in &status.consumers {
        match consumer.lag {
            Some(0) => {}
            Some(lag) => findings.add(format!("consumer {} has {lag} events to read", consumer.name)),
            None => findings.add(format!("Kafka does not say how far consumer {} is", consumer.name)),
        }
    }
    if findings.is_empty() {
        findings.add("work is waiting: see `leftovers` below".into());
    }
}

/// A deployment may leave a service out, as production does the card sandbox, so this starts from the console's
/// list. A service that is newer than this binary is asked too.
pub async fn services_with_databases(admin: &Client) -> Result<Vec<String>> {
    let status: SystemStatus =
        admin.get("/admin/status").await.map_err(NoAnswer::if_refused("console", "status"))?;
    let has_database =
        |name: &String| system::find(name).map_or(name != system::GATEWAY, |service| service.database);
    Ok(status.services.into_iter().map(|service| service.name).filter(has_database).collect())
}

/// Skips a retired slice, which has only one copy.
pub async fn compare_slices(admin: &Client, findings: &mut Findings) -> Result<()> {
    let slices: List<SliceReport> =
        admin.get("/admin/strangler").await.map_err(NoAnswer::if_refused("strangler", "slices"))?;
    for SliceReport { slice, .. } in slices.items.iter().filter(|slice| slice.phase != Phase::Retired) {
        match admin.get::<Comparison>(&format!("/admin/strangler/{slice}/comparison")).await {
            Ok(Comparison { different, examples, .. }) => {
                findings.add_unnamed(different - examples.len());
                examples.iter().for_each(|difference| findings.add(difference.to_string()));
            }
            Err(error) if Refusal::status_of(&error).is_some() => {
                findings.add(format!("slice {slice} cannot be compared: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
