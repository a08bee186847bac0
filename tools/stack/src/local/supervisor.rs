//! All the processes of a stack, and the description of them that other commands read.

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::{join_all, try_join_all};

use super::environment::Environment;
use super::unit::Unit;
use crate::Stack;

/// How soon a crash is noticed.
const WATCH_PERIOD: Duration = Duration::from_millis(500);

pub struct Supervisor {
    units: Vec<Unit>,
    stack: Mutex<Stack>,
}

/// Tiers start in this order, and stop in the reverse.
#[derive(Clone, Copy, PartialEq)]
pub enum Tier {
    Servers,
    Services,
    Gateway,
}

impl Supervisor {
    pub fn new(units: Vec<Unit>, stack: Stack) -> Self {
        Self { units, stack: Mutex::new(stack) }
    }

    /// Starts a tier's units, but for those named in `without`, and waits until they are ready.
    pub async fn start(&self, tier: Tier, without: &[String]) -> Result<()> {
        let units = self.tier(tier).filter(|unit| without.iter().all(|name| name != unit.name));
        let usual = Environment::new();
        try_join_all(units.map(|unit| unit.start(&usual))).await?;
        self.publish(|_| {})
    }

    pub async fn stop(&self) {
        // A paused server would keep the services from finishing their work.
        self.units.iter().for_each(|unit| unit.set_paused(false));
        for tier in [Tier::Gateway, Tier::Services, Tier::Servers] {
            join_all(self.tier(tier).map(Unit::stop)).await;
        }
    }

    /// Restarts whatever crashes.
    pub async fn watch(&self) -> Infallible {
        let mut published = Vec::new();
        loop {
            tokio::time::sleep(WATCH_PERIOD).await;
            let mut outcomes: Vec<_> = self.units.iter().map(Unit::revive).collect();
            let states: Vec<_> = self.units.iter().map(Unit::state).collect();
            if states != published {
                outcomes.push(self.publish(|_| {}));
                published = states;
            }
            outcomes.into_iter().filter_map(Result::err).for_each(|error| eprintln!("{error:#}"));
        }
    }

    /// The units that a name such as `podcasts` or `podcasts.2` stands for.
    pub fn find(&self, name: &str) -> Result<Vec<&Unit>> {
        let found: Vec<_> =
            self.units.iter().filter(|unit| unit.name == name || unit.label() == name).collect();
        let known = self.units.iter().map(Unit::label).collect::<Vec<_>>().join(", ");
        ensure!(
            !found.is_empty(),
            "this stack has no `{name}`. It has these, with or without the number: {known}"
        );
        Ok(found)
    }

    /// Saves the stack's description, with `change` and with the processes as they are now.
    pub fn publish(&self, change: impl FnOnce(&mut Stack)) -> Result<()> {
        let mut stack = self.stack.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut stack);
        stack.processes.clear();
        stack.paused.clear();
        for unit in &self.units {
            let state = unit.state();
            stack.processes.entry(unit.name.into()).or_default().extend(state.map(|(id, _)| id));
            stack.paused.extend(state.and_then(|(id, is_paused)| is_paused.then_some(id)));
        }
        stack.save()
    }

    fn tier(&self, tier: Tier) -> impl Iterator<Item = &Unit> {
        self.units.iter().filter(move |unit| match unit.name {
            "postgres" | "kafka" => tier == Tier::Servers,
            "gateway" => tier == Tier::Gateway,
            _ => tier == Tier::Services,
        })
    }
}
