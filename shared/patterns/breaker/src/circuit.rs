//! The state machine: closed, open, half-open.

use std::collections::VecDeque;

use tokio::time::Instant;
use tracing::{info, warn};

use crate::{Refused, Settings, State};

#[derive(Debug)]
pub struct Circuit {
    name: String,
    settings: Settings,
    phase: Phase,
    /// Counts the changes of phase, so that a slow call from an earlier phase cannot decide this one.
    generation: u64,
    in_flight: usize,
}

#[derive(Debug)]
enum Phase {
    Closed { failures: VecDeque<Instant> },
    Open { until: Instant },
    HalfOpen { probes: usize },
}

/// The generation in which a call began.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(u64);

#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Succeeded,
    Failed,
    Abandoned,
}

impl Circuit {
    pub fn new(name: String, settings: Settings) -> Self {
        let phase = Phase::Closed { failures: VecDeque::new() };
        let circuit = Self { name, settings, phase, generation: 0, in_flight: 0 };
        circuit.show(State::Closed);
        circuit
    }

    pub fn admit(&mut self) -> Result<Ticket, Refused> {
        self.end_pause_if_due();
        match &mut self.phase {
            Phase::Open { until } => return Err(Refused::Open { retry_after: *until - Instant::now() }),
            Phase::HalfOpen { probes } if *probes >= self.settings.probes => {
                return Err(Refused::Open { retry_after: self.settings.pause });
            }
            _ if self.in_flight >= self.settings.max_in_flight => return Err(Refused::Full),
            Phase::HalfOpen { probes } => *probes += 1,
            Phase::Closed { .. } => {}
        }
        self.in_flight += 1;
        Ok(Ticket(self.generation))
    }

    pub fn finish(&mut self, ticket: Ticket, outcome: Outcome) {
        self.in_flight -= 1;
        if ticket.0 != self.generation {
            return;
        }
        match (&mut self.phase, outcome) {
            (Phase::Closed { failures }, Outcome::Failed) => {
                let now = Instant::now();
                failures.retain(|failure| now - *failure < self.settings.window);
                failures.push_back(now);
                if failures.len() >= self.settings.failures {
                    self.open();
                }
            }
            (Phase::HalfOpen { .. }, Outcome::Succeeded) => self.close(),
            (Phase::HalfOpen { .. }, Outcome::Failed) => self.open(),
            (Phase::HalfOpen { probes }, Outcome::Abandoned) => *probes -= 1,
            (Phase::Closed { .. } | Phase::Open { .. }, _) => {}
        }
    }

    pub fn state(&mut self) -> State {
        self.end_pause_if_due();
        self.phase.state()
    }

    /// No timer ends the pause, so a breaker needs no task of its own.
    fn end_pause_if_due(&mut self) {
        if matches!(self.phase, Phase::Open { until } if until <= Instant::now()) {
            self.enter(Phase::HalfOpen { probes: 0 });
        }
    }

    fn open(&mut self) {
        warn!(breaker = self.name, "the circuit breaker opened");
        self.enter(Phase::Open { until: Instant::now() + self.settings.pause });
    }

    fn close(&mut self) {
        info!(breaker = self.name, "the circuit breaker closed");
        self.enter(Phase::Closed { failures: VecDeque::new() });
    }

    fn enter(&mut self, phase: Phase) {
        self.show(phase.state());
        self.phase = phase;
        self.generation += 1;
    }

    fn show(&self, state: State) {
        metrics::gauge!("breaker_state", "breaker" => self.name.clone()).set(state as u8);
    }
}

/// Otherwise the gauge of a breaker that is gone would say "open" for ever.
impl Drop for Circuit {
    fn drop(&mut self) {
        if self.phase.state() != State::Closed {
            self.show(State::Closed);
        }
    }
}

impl Phase {
    fn state(&self) -> State {
        match self {
            Phase::Closed { .. } => State::Closed,
            Phase::Open { .. } => State::Open,
            Phase::HalfOpen { .. } => State::HalfOpen,
        }
    }
}
