//! One run, from a new stack to the verdict.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, process};

use clap::{Parser, value_parser};
use e2e::System;
use fastrand::Rng;
use futures::FutureExt;
use futures::future::join_all;

use crate::calls::Session;
use crate::faults::Target;
use crate::kafka;
use crate::network::Network;
use crate::people::Crowd;
use crate::recovery::Probe;
use crate::report::{Report, Round};
use crate::schedule::Schedule;

/// Breaks a stack of its own under traffic, then checks that nothing was lost or doubled.
#[derive(Parser)]
#[command(name = "chaos")]
pub struct Options {
    /// Chooses the faults and what people do
    #[arg(long, value_name = "N", default_value_t = fastrand::u64(..1_000_000), hide_default_value = true)]
    seed: u64,
    /// How long the faults go on
    #[arg(long, value_name = "M", default_value_t = 10, value_parser = value_parser!(u64).range(1..=1440))]
    minutes: u64,
    /// Kafka brokers. With 3, partitions' leaders are killed too
    #[arg(long, value_name = "1|3", default_value = "1", value_parser = ["1", "3"], hide_possible_values = true)]
    brokers: String,
    /// A slower recovery from a single fault is a violation
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    recovery_limit: u64,
}

pub struct Run {
    options: Options,
    target: Target,
    crowd: Crowd,
    probe: Probe,
}

impl Run {
    /// Starts a stack with two replicas of each service, and starts the traffic as soon as it is ready.
    pub async fn start(options: Options) -> Self {
        println!("Seed {}: starting a stack", options.seed);
        let system =
            System::private(&["--replicas", "2", "--no-demo", "--brokers", &options.brokers], &[]).await;
        // Traffic comes first, to test a cold start: topics may have no leaders yet, and no producer has written.
        let mut network = Network::to_gateway(&system).await;
        let crowd = Crowd::gather(&network.gateway(), &mut Rng::with_seed(options.seed)).await;
        network.link_services(&system).await;
        let groups = kafka::groups(&system).await;
        let probe = Probe::new(&system).await;
        let admin = Session::sign_in(&system.anonymous(), system.about["admin"].clone()).await;
        Self { options, target: Target { system, network, groups, admin }, crowd, probe }
    }

    pub fn system(&self) -> &System {
        &self.target.system
    }

    /// Makes traffic and faults until the time is up, then audits and compares.
    pub async fn carry_out(&mut self) -> Report {
        let mut report = Report { seed: self.options.seed, ..Report::default() };
        let whole = async {
            let end = Instant::now() + Duration::from_mins(self.options.minutes);
            let faults = inject_faults(&self.options, &self.target, &self.probe, end, &mut report);
            tokio::join!(self.crowd.act_until(end), faults);
            // The audit goes first, because it waits for the system to settle.
            report.violations.extend(self.audit().await);
            report.violations.extend(self.compare().await);
        };
        if let Err(panic) = AssertUnwindSafe(whole).catch_unwind().await {
            report.violations.push(format!("the run could not go on: {}", message(&*panic)));
        }
        (report.acknowledged, report.unknown) = self.crowd.totals();
        report
    }

    /// How the system differs from what the people were told.
    pub async fn compare(&self) -> Vec<String> {
        self.crowd.compare(&self.system().kafka()).await
    }

    /// Stops the stack, and moves its folder to where it outlives the run.
    pub async fn keep(self) -> PathBuf {
        self.system().pymusic(&["down"]).await;
        let dir = Path::new(self.system().about["dir"].as_str().expect("a stack has a folder"));
        let kept = dir.with_file_name(format!("pymusic-chaos-{}-{}", self.options.seed, process::id()));
        fs::rename(dir, &kept).expect("a folder that can be renamed");
        kept
    }

    async fn audit(&self) -> Option<String> {
        let audit = self.system().try_pymusic(&["audit", "--wait", "120"]).await;
        let printed = [audit.stderr, audit.stdout].concat();
        (!audit.status.success()).then(|| String::from_utf8_lossy(&printed).into_owned())
    }
}

/// Each round waits for the recovery from the one before, so that a recovery has one cause.
async fn inject_faults(options: &Options, target: &Target, probe: &Probe, end: Instant, report: &mut Report) {
    let started = Instant::now();
    let mut schedule = Schedule::new(options.seed, options.brokers == "3", target);
    while Instant::now() < end {
        let faults = schedule.next_round();
        let names = Vec::from_iter(faults.iter().map(ToString::to_string));
        println!("{:4} s  {}", started.elapsed().as_secs(), names.join(" + "));
        join_all(faults.iter().map(|fault| fault.inject(target))).await;
        let round = Round { faults: names, recovery: probe.recovery(&target.groups).await };
        println!("          recovered in {}", round.recovery);
        if round.faults.len() == 1 && round.recovery.took > Duration::from_secs(options.recovery_limit) {
            report.violations.push(format!("over the limit of {} s: {round}", options.recovery_limit));
        }
        report.rounds.push(round);
    }
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("see above")
}
