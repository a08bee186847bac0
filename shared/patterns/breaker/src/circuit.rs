//! The circuit breaker's state machine. `tracker.rs` calls it before and after each call.

use tokio::time::Instant;

use crate::window::Window;
use crate::{Refused, Settings};

#[derive(Debug)]
pub enum Circuit {
    /// Calls pass, and the recent ones are counted.
    Closed(Window),
    /// The service seems to be down, so calls are refused at once.
    Open { until: Instant },
    /// A few trial calls pass, to find out whether the service is back.
    HalfOpen,
}

impl Circuit {
    /// Whether a call may start. `running` counts the calls that began in this state and have not ended.
    pub fn admit(&self, running: usize, settings: &Settings) -> Result<(), Refused> {
        match self {
            Self::Open { until } => Err(Refused::Open { retry_after: *until - Instant::now() }),
            Self::HalfOpen if running >= settings.probes => {
                Err(Refused::Open { retry_after: settings.pause })
            }
            Self::HalfOpen | Self::Closed(_) => Ok(()),
        }
    }

    /// Records how a call ended, and returns the next state if that changes it.
    pub fn after_call(&mut self, failed: bool, settings: &Settings) -> Option<Self> {
        let open = || Self::Open { until: Instant::now() + settings.pause };
        match self {
            Self::Closed(window) => {
                window.record(failed, settings);
                (failed && window.has_too_many_failures(settings)).then(open)
            }
            Self::HalfOpen if failed => Some(open()),
            Self::HalfOpen => Some(Self::Closed(Window::default())),
            Self::Open { .. } => None,
        }
    }

    /// Returns the next state if the circuit is open and its pause is over.
    pub fn after_pause(&self) -> Option<Self> {
        matches!(self, Self::Open { until } if *until <= Instant::now()).then_some(Self::HalfOpen)
    }
}
