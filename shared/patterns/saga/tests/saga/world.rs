//! The other services: they keep a participant's rules, and fail on demand.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, bail};
use saga::{StepError, StepResult};
use uuid::Uuid;

pub const PRICE: i64 = 999;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The participant says no.
    Refuse,
    /// The call does not arrive, this many times.
    Unreachable(u32),
    /// The work is done but the reply is lost, this many times.
    LoseReply(u32),
    /// The call neither arrives nor returns.
    HangBefore,
    /// The work is done, and the call never returns.
    HangAfter,
    Panic,
}

pub const ALWAYS: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Done,
    Refused,
    Undone,
}

#[derive(Default)]
pub struct Records {
    faults: HashMap<(Uuid, &'static str), Fault>,
    effects: HashMap<(Uuid, &'static str), Effect>,
    calls: Vec<(Uuid, &'static str)>,
    /// What the bank holds of the travellers' money.
    pub taken: i64,
}

#[derive(Clone, Default)]
pub struct World(Arc<Mutex<Records>>);

impl World {
    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().unwrap()
    }

    pub fn inject(&self, trip: Uuid, action: &'static str, fault: Fault) {
        self.records().faults.insert((trip, action), fault);
    }

    /// Ends every fault. A refusal is none, and stays.
    pub fn heal(&self) {
        self.records().faults.retain(|_, fault| *fault == Fault::Refuse);
    }

    /// What was called for a trip, in order, with retries left out.
    pub fn calls(&self, trip: Uuid) -> Vec<&'static str> {
        let mut calls: Vec<_> = self.records().calls.iter().filter(|c| c.0 == trip).map(|c| c.1).collect();
        calls.dedup();
        calls
    }

    pub async fn wait_for_call(&self, trip: Uuid, action: &str) {
        testkit::eventually(|| async { self.calls(trip) }, |calls| calls.contains(&action)).await;
    }

    pub fn in_effect(&self, trip: Uuid, step: &'static str) -> bool {
        self.records().effects.get(&(trip, step)) == Some(&Effect::Done)
    }

    /// The first outcome is stored and repeated.
    pub async fn run(&self, trip: Uuid, step: &'static str) -> StepResult {
        let effect = self.call(trip, step, |records, refuse| {
            let effect = if refuse { Effect::Refused } else { Effect::Done };
            if !records.effects.contains_key(&(trip, step)) && step == "pay" && !refuse {
                records.taken += PRICE;
            }
            *records.effects.entry((trip, step)).or_insert(effect)
        });
        match effect.await? {
            Effect::Done => Ok(()),
            Effect::Refused | Effect::Undone => Err(StepError::Refused(format!("{step}_refused"))),
        }
    }

    /// An undo that comes first blocks its step.
    pub async fn undo(&self, trip: Uuid, undo: &'static str, step: &'static str) -> Result<()> {
        self.call(trip, undo, |records, _| {
            if records.effects.insert((trip, step), Effect::Undone) == Some(Effect::Done) && step == "pay" {
                records.taken -= PRICE;
            }
        })
        .await
    }

    /// Does `work` behind whatever fault is set. `work` is told whether to refuse.
    pub async fn call<T>(
        &self,
        trip: Uuid,
        action: &'static str,
        work: impl FnOnce(&mut Records, bool) -> T,
    ) -> Result<T> {
        let fault = self.next_fault(trip, action);
        match fault {
            Some(Fault::Unreachable(1..)) => bail!("{action} is unreachable\0"),
            Some(Fault::HangBefore) => std::future::pending().await,
            Some(Fault::Panic) => panic!("{action} has a bug"),
            _ => {}
        }
        let output = work(&mut self.records(), fault == Some(Fault::Refuse));
        match fault {
            Some(Fault::LoseReply(1..)) => bail!("the reply to {action} was lost"),
            Some(Fault::HangAfter) => std::future::pending().await,
            _ => Ok(output),
        }
    }

    fn next_fault(&self, trip: Uuid, action: &'static str) -> Option<Fault> {
        let mut records = self.records();
        records.calls.push((trip, action));
        let stored = records.faults.get_mut(&(trip, action))?;
        let fault = *stored;
        if let Fault::Unreachable(times) | Fault::LoseReply(times) = stored {
            *times = times.saturating_sub(1);
        }
        Some(fault)
    }
}
