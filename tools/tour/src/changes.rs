//! What the tour does to the stack. Each change is noted before it is made, and undone when its step ends.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use reqwest::Method;
use serde_json::{Value, json};

use super::call::{Call, POLL_PERIOD, Reply, WAIT_TIMEOUT, list, text};
use super::{Tour, print};
use stack::Control;

/// A fault switch turns itself off after this long, in case the tour is killed. No step takes longer.
const FAULT_SECONDS: u16 = 120;
/// A relay or a consumer stops a moment after its switch is set.
const SWITCH_DELAY: Duration = Duration::from_millis(500);

pub enum Undo {
    Start(&'static str),
    ClearFaults(&'static str),
    SetPhase(Value),
    DeleteShow(String),
    /// Replays the dead letters whose events hold this text.
    Replay(&'static str),
}

/// A `pymusic` command line that controls a process.
#[derive(Parser)]
struct CommandLine {
    #[command(subcommand)]
    control: Control,
}

impl Tour {
    /// Whether the tour may kill or pause this process. It may not under Compose, or if the server is the user's own.
    pub fn controls(&self, process: &str) -> bool {
        !self.switches_only && self.stack.supervisor.is_some() && self.stack.processes.contains_key(process)
    }

    /// `verb` is `kill`, `pause`, `start` or `resume`.
    pub async fn control(&self, verb: &str, process: &'static str) -> Result<()> {
        self.check_interrupt()?;
        self.will_undo(Undo::Start(process));
        print::command(&format!("pymusic {verb} {process}"));
        self.send_control(verb, process).await?.lines().for_each(print::seen);
        Ok(())
    }

    /// Sets one of a service's switches.
    pub async fn switch_on(&self, service: &'static str, fault: &str, value: Value) -> Result<()> {
        self.will_undo(Undo::ClearFaults(service));
        self.set_faults(service, json!({ fault: value, "seconds": FAULT_SECONDS }), fault).await?;
        tokio::time::sleep(SWITCH_DELAY).await;
        Ok(())
    }

    pub async fn switch_off(&self, service: &str, fault: &str) -> Result<()> {
        self.set_faults(service, json!({}), fault).await
    }

    /// Makes a show of Ada's, and returns its id.
    pub async fn start_show(&self) -> Result<String> {
        let show = self.ada.post("/podcasts-svc/shows", json!({ "title": "The Tour" })).succeed().await?;
        let id = text(&show["id"]);
        self.will_undo(Undo::DeleteShow(id.into()));
        Ok(id.into())
    }

    pub fn will_undo(&self, undo: Undo) {
        self.undos.borrow_mut().push(undo);
    }

    /// Undoes every change, newest first. If one undo fails, the others still run.
    pub async fn restore(&self) -> Result<()> {
        let mut outcome = Ok(());
        for undo in self.undos.take().iter().rev() {
            // Breakers take a few seconds to let calls through to a process that is back.
            let started = Instant::now();
            let mut undone = self.undo(undo).await;
            while undone.is_err() && started.elapsed() < WAIT_TIMEOUT {
                tokio::time::sleep(POLL_PERIOD).await;
                undone = self.undo(undo).await;
            }
            outcome = outcome.and(undone);
        }
        outcome
    }

    async fn undo(&self, undo: &Undo) -> Result<()> {
        match undo {
            Undo::Start(process) => drop(self.send_control("start", process).await?),
            Undo::ClearFaults(service) => drop(self.faults(service, json!({})).succeed().await?),
            Undo::SetPhase(change) => drop(self.phase(change.clone()).succeed().await?),
            Undo::DeleteShow(id) => {
                let reply =
                    self.ada.call(Method::DELETE, &format!("/podcasts-svc/shows/{id}")).send().await?;
                ensure!([204, 404].contains(&reply.status.as_u16()), "deleting a show gave {}", reply.status);
            }
            Undo::Replay(poison) => {
                for dead_letter in list(&self.admin.get("/admin/dead-letters").succeed().await?["items"]) {
                    let path = format!("/admin/dead-letters/{}", text(&dead_letter["id"]));
                    if text(&self.admin.get(&path).succeed().await?["payload"]).contains(poison) {
                        self.admin.call(Method::POST, &format!("{path}/replay")).succeed().await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The call that moves the podcasts slice.
    pub fn phase(&self, change: Value) -> Call<'_> {
        self.admin.put("/admin/strangler/podcasts", change)
    }

    fn faults(&self, service: &str, faults: Value) -> Call<'_> {
        self.admin.put(&format!("/admin/faults/{service}"), faults)
    }

    async fn set_faults(&self, service: &str, faults: Value, shown: &str) -> Result<()> {
        let setting = |reply: &Reply| Some(format!("{shown}: {}", reply.body[shown]));
        self.watch(&self.faults(service, faults), setting).await.map(drop)
    }

    async fn send_control(&self, verb: &str, process: &str) -> Result<String> {
        CommandLine::try_parse_from(["pymusic", verb, process])?.control.send(&self.stack.dir).await
    }
}
