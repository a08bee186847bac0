//! Tracks the calls in flight, passes their results to the state machine, and reports its changes.

use tracing::{info, warn};

use crate::circuit::Circuit;
use crate::window::Window;
use crate::{Refused, Settings, State};

#[derive(Debug)]
pub struct Tracker {
    name: String,
    settings: Settings,
    circuit: Circuit,
    /// Goes up at each change of state, and each call remembers the value at its start. So a slow call that
    /// began before an outage, and succeeds while the breaker is half-open, does not close it.
    generation: u64,
    in_flight: usize,
    /// The calls in flight that began in the present state.
    in_flight_in_state: usize,
}

impl Tracker {
    pub fn new(name: String, settings: Settings) -> Self {
        let circuit = Circuit::Closed(Window::default());
        let tracker = Self { name, settings, circuit, generation: 0, in_flight: 0, in_flight_in_state: 0 };
        tracker.set_gauge(State::Closed);
        tracker
    }

    /// Starts a call, and returns the generation to pass to [`finish`](Self::finish).
    pub fn admit(&mut self) -> Result<u64, Refused> {
        self.end_pause_if_due();
        self.circuit.admit(self.in_flight_in_state, &self.settings)?;
        if self.in_flight >= self.settings.max_in_flight {
            return Err(Refused::Full);
        }
        self.in_flight += 1;
        self.in_flight_in_state += 1;
        Ok(self.generation)
    }

    /// Ends a call. `failed` is `None` if the call was dropped before its result was known.
    pub fn finish(&mut self, generation: u64, failed: Option<bool>) {
        self.in_flight -= 1;
        if generation != self.generation {
            return;
        }
        self.in_flight_in_state -= 1;
        if let Some(next) = failed.and_then(|failed| self.circuit.after_call(failed, &self.settings)) {
            self.enter(next);
        }
    }

    pub fn state(&mut self) -> State {
        self.end_pause_if_due();
        State::of(&self.circuit)
    }

    /// No timer ends the pause, so a breaker needs no task of its own.
    fn end_pause_if_due(&mut self) {
        if let Some(next) = self.circuit.after_pause() {
            self.enter(next);
        }
    }

    fn enter(&mut self, next: Circuit) {
        match next {
            Circuit::Open { .. } => warn!(breaker = self.name, "the circuit breaker opened"),
            Circuit::Closed(_) => info!(breaker = self.name, "the circuit breaker closed"),
            Circuit::HalfOpen => {}
        }
        self.set_gauge(State::of(&next));
        self.circuit = next;
        self.generation += 1;
        self.in_flight_in_state = 0;
    }

    fn set_gauge(&self, state: State) {
        metrics::gauge!("breaker_state", "breaker" => self.name.clone()).set(state as u8);
    }
}

/// Resets the gauge, which would otherwise say "open" for ever about a breaker that no longer exists.
impl Drop for Tracker {
    fn drop(&mut self) {
        if State::of(&self.circuit) != State::Closed {
            self.set_gauge(State::Closed);
        }
    }
}

impl State {
    fn of(circuit: &Circuit) -> Self {
        match circuit {
            Circuit::Closed(_) => Self::Closed,
            Circuit::Open { .. } => Self::Open,
            Circuit::HalfOpen => Self::HalfOpen,
        }
    }
}
