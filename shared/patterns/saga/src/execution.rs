//! One replica's work on one leased saga: what comes next, and what is saved when the work is interrupted.

use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{error, warn};
use uuid::Uuid;

use crate::action::Action;
use crate::definition::Step;
use crate::orchestrator::{POLL, Shared};
use crate::progress::{Progress, storable};
use crate::store::{self, Leased};
use crate::{Ending, State};

/// The pause after a first failure. It doubles with each one that follows.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Short, so that sagas move again soon after a long outage.
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub struct Execution<'a, A, D> {
    pub shared: &'a Shared<A, D>,
    pub stop: &'a CancellationToken,
    pub id: Uuid,
    /// The version that the row must have for our next write. If another replica takes the saga, that write fails.
    pub version: i64,
    pub progress: Progress,
}

/// Why [`Execution::drive`] returned before the saga's end.
pub enum Interruption {
    /// An attempt failed, hung or panicked. Nobody knows whether it took effect.
    Failed(anyhow::Error),
    /// A step did nothing, and asked to be run again later.
    NotYet,
    /// Another release started the saga, and this one lacks its step or cannot read its data.
    Incompatible(anyhow::Error),
    ShuttingDown,
    /// The database is down, or another replica has taken the saga.
    CannotSave(anyhow::Error),
}

/// Drives the saga as far as it will go, then saves when it is due again.
pub async fn execute<A: 'static, D: DeserializeOwned + 'static>(
    shared: &Shared<A, D>,
    leased: Leased,
    stop: &CancellationToken,
) {
    let Leased { id, version, started_at, progress, data, .. } = leased;
    let mut execution = Execution { shared, stop, id, version, progress };
    let driven = match serde_json::from_value::<D>(data).context("this release cannot read the saga's data") {
        Ok(data) => execution.drive(&data).await,
        Err(error) => Err(Interruption::Incompatible(error)),
    };
    let saved = match driven {
        Ok(()) => Ok(()),
        Err(Interruption::Failed(error)) => execution.retry_later(&error).await,
        Err(Interruption::NotYet) => execution.wait(started_at).await,
        Err(Interruption::Incompatible(error)) => {
            execution.progress.state = State::Stuck;
            execution.retry_later(&error).await
        }
        // Due at once, so that another replica need not wait for the lease to end.
        Err(Interruption::ShuttingDown) => execution.save(Duration::ZERO).await,
        Err(Interruption::CannotSave(error)) => Err(error),
    };
    if let Err(error) = saved {
        warn!(%error, "could not save a saga; it goes on from its last saved step");
    }
}

impl<'a, A: 'static, D: 'static> Execution<'a, A, D> {
    /// `None` once every step is done, or the saga is undoing.
    pub fn next_step(&self) -> Result<Option<&'a Step<A, D>>, Interruption> {
        let name = self.progress.step.as_ref().filter(|_| !self.progress.is_undoing());
        name.map(|name| self.shared.saga.find(name)).transpose().map_err(Interruption::Incompatible)
    }

    /// The undo of the latest step that may still be in effect. Call it once `next_step` gives `None`.
    pub fn next_undo(&self) -> Result<Option<&'a Action<A, D>>, Interruption> {
        let Some(name) = &self.progress.step else { return Ok(None) };
        let step = self.shared.saga.find(name).map_err(Interruption::Incompatible)?;
        let undo = step.undo.as_ref().with_context(|| format!("this release cannot undo `{name}`"));
        undo.map(Some).map_err(Interruption::Incompatible)
    }

    pub fn can_time_out(&self) -> bool {
        self.progress.can_time_out(&self.shared.saga)
    }

    pub fn start_undoing(&mut self, ending: Ending, reason: &str) {
        self.progress.reason = Some(storable(reason));
        self.progress.advance(&self.shared.saga, ending, self.shared.settings.step_deadline);
    }

    /// Saves the failure that was just counted, with the pause before the next attempt.
    pub async fn back_off(&mut self) -> anyhow::Result<()> {
        let doublings = 2u32.saturating_pow(self.progress.failures.unsigned_abs().saturating_sub(1));
        let mut pause = with_jitter(FIRST_PAUSE.saturating_mul(doublings).min(MAX_PAUSE));
        if self.progress.state == State::Running && self.can_time_out() {
            pause = pause.min(self.progress.time_left());
        }
        self.resume_after(pause).await?;

        let Progress { state, step, failures, error, .. } = &self.progress;
        match state {
            State::Stuck => error!(step, failures, error, "a saga is stuck"),
            _ => warn!(step, failures, error, "a saga's step failed, and will be tried again"),
        }
        metrics::counter!("saga_failed_tries_total", "saga" => self.shared.saga.name).increment(1);
        Ok(())
    }

    /// The pause is a quarter of the saga's age, so a short wait ends promptly and a long one costs little.
    async fn wait(&mut self, started_at: DateTime<Utc>) -> anyhow::Result<()> {
        let age = (Utc::now() - started_at).to_std().unwrap_or_default();
        self.progress.wait();
        self.resume_after(with_jitter((age / 4).clamp(FIRST_PAUSE, MAX_PAUSE))).await
    }

    async fn resume_after(&mut self, pause: Duration) -> anyhow::Result<()> {
        self.save(pause).await?;
        // Otherwise a pause of 0.1 s would last until the orchestrator's next poll.
        if pause < POLL {
            let wake_up = self.shared.saga.wake_up.clone();
            tokio::spawn(async move {
                sleep(pause).await;
                wake_up.wake();
            });
        }
        Ok(())
    }

    /// Writes the progress. No replica takes the saga again until `due_in` has passed.
    pub async fn save(&mut self, due_in: Duration) -> anyhow::Result<()> {
        let save = store::save(&self.shared.pool, self.id, self.version, &self.progress, due_in);
        timeout(self.shared.settings.try_timeout, save).await??;
        self.mark_saved();
        Ok(())
    }

    pub fn mark_saved(&mut self) {
        self.version += 1;
        self.progress.unsaved.clear();
    }
}

/// Spreads pauses out, so that sagas which stopped together do not all come back together.
fn with_jitter(pause: Duration) -> Duration {
    pause.mul_f64(1.0 - fastrand::f64() / 2.0)
}
