//! Takes one claimed saga as far as it will go.
//!
//! Progress is written before each call to another service, and in the transaction of each local action. A result
//! waits in memory for that next write: if it is lost, the call is repeated and gives the same result.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Context, anyhow};
use chrono::{DateTime, Utc};
use futures::FutureExt;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{error, warn};
use uuid::Uuid;

use crate::action::Action;
use crate::orchestrator::Shared;
use crate::progress::{Progress, storable};
use crate::store::{self, Claim};
use crate::{Ending, State, StepError, StepResult, TIMED_OUT};

/// The pause after a first failure. It doubles with each one that follows.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Short, so that sagas move again soon after a long outage.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// Returns the pause before the saga's next try, if it has failed or waits.
pub async fn drive<A: 'static, D: DeserializeOwned + 'static>(
    shared: &Shared<A, D>,
    claim: Claim,
    stop: &CancellationToken,
) -> Option<Duration> {
    let Claim { id, version, started_at, progress, data, .. } = claim;
    let mut driver = Driver { shared, id, version, started_at, progress };
    driver.drive(data, stop).await.unwrap_or_else(|error| {
        warn!(%error, "could not save a saga; it goes on from its last saved step");
        None
    })
}

struct Driver<'a, A, D> {
    shared: &'a Shared<A, D>,
    id: Uuid,
    version: i64,
    started_at: DateTime<Utc>,
    progress: Progress,
}

impl<'a, A: 'static, D: DeserializeOwned + 'static> Driver<'a, A, D> {
    async fn drive(
        &mut self,
        data: serde_json::Value,
        stop: &CancellationToken,
    ) -> anyhow::Result<Option<Duration>> {
        let data: D = match serde_json::from_value(data).context("this release cannot read the saga's data") {
            Ok(data) => data,
            Err(error) => return self.set_aside(&error).await,
        };
        while !self.progress.has_ended() {
            if stop.is_cancelled() {
                return self.save(Duration::ZERO).await.map(|()| None);
            }
            let action = match self.action() {
                Ok(action) => action,
                Err(error) => return self.set_aside(&error).await,
            };
            if self.can_give_up() && self.progress.time_left().is_zero() {
                self.turn_back(Ending::TimedOut, TIMED_OUT);
                continue;
            }
            if matches!(action, Some(Action::Remote(_))) && !self.progress.unsaved.is_empty() {
                self.save(self.shared.settings.lease()).await?;
            }
            match self.try_once(action, &data).await {
                Ok(()) => {}
                Err(StepError::Refused(reason)) => self.turn_back(Ending::Refused, &reason),
                Err(StepError::Failed(error)) => return self.retry_later(&error).await,
                Err(StepError::NotYet) => return self.wait().await,
            }
        }
        let outcome = if self.progress.state == State::Completed { "completed" } else { "undone" };
        metrics::counter!("sagas_ended_total", "saga" => self.shared.saga.name, "outcome" => outcome)
            .increment(1);
        Ok(None)
    }

    /// The step or the undo that is next, or nothing if only the outcome is left.
    fn action(&self) -> anyhow::Result<Option<&'a Action<A, D>>> {
        let Some(name) = &self.progress.step else { return Ok(None) };
        let step = self.shared.saga.find(name)?;
        match self.progress.reason {
            None => Ok(Some(&step.run)),
            Some(_) => {
                step.undo.as_ref().map(Some).with_context(|| format!("this release cannot undo `{name}`"))
            }
        }
    }

    /// A try that hangs or panics has failed, like any other whose effect is unknown.
    async fn try_once(&mut self, action: Option<&Action<A, D>>, data: &D) -> StepResult {
        let mut limit = self.shared.settings.try_timeout;
        if self.can_give_up() {
            limit = limit.min(self.progress.time_left());
        }
        match timeout(limit, AssertUnwindSafe(self.act(action, data)).catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(anyhow!("it panicked").into()),
            Err(_) => Err(anyhow!("no answer within {} ms", limit.as_millis()).into()),
        }
    }

    async fn act(&mut self, action: Option<&Action<A, D>>, data: &D) -> StepResult {
        let Shared { saga, pool, app, settings } = self.shared;
        if let Some(Action::Remote(call)) = action {
            call(app, data).await?;
            self.progress.advance(saga, Ending::Done, settings.step_deadline);
            return Ok(());
        }

        let mut next = self.progress.clone();
        next.advance(saga, Ending::Done, settings.step_deadline);
        let mut tx = store::begin(pool, settings.try_timeout).await?;
        // Saved first, so that a row which every saga wants is locked only for the commit.
        store::save(&mut *tx, self.id, self.version, &next, settings.lease()).await?;
        if let Some(Action::Local(work)) = action {
            work(&mut tx, app, data).await?;
        } else if let Some(finish) = &saga.finish {
            finish(&mut tx, app, data, next.outcome()).await?;
        }
        // If the work swallowed a failed statement, a commit would roll back and still report success.
        sqlx::query("select").execute(&mut *tx).await.context("it went on after a statement had failed")?;
        tx.commit().await?;
        self.progress = next;
        self.saved();
        Ok(())
    }

    fn can_give_up(&self) -> bool {
        self.progress.can_give_up(&self.shared.saga)
    }

    fn turn_back(&mut self, ending: Ending, reason: &str) {
        self.progress.reason = Some(storable(reason));
        self.progress.advance(&self.shared.saga, ending, self.shared.settings.step_deadline);
    }

    /// This release cannot take the saga in either direction. Another release or a person may.
    async fn set_aside(&mut self, error: &anyhow::Error) -> anyhow::Result<Option<Duration>> {
        self.progress.state = State::Stuck;
        self.retry_later(error).await
    }

    /// The pause is a quarter of the saga's age, so a short wait ends promptly and a long one costs little.
    async fn wait(&mut self) -> anyhow::Result<Option<Duration>> {
        let age = (Utc::now() - self.started_at).to_std().unwrap_or_default();
        let pause = with_jitter((age / 4).clamp(FIRST_PAUSE, MAX_PAUSE));
        self.progress.wait();
        self.save(pause).await?;
        Ok(Some(pause))
    }

    async fn retry_later(&mut self, error: &anyhow::Error) -> anyhow::Result<Option<Duration>> {
        let doublings = 2u32.saturating_pow(self.progress.failures.unsigned_abs());
        let mut pause = with_jitter(FIRST_PAUSE.saturating_mul(doublings).min(MAX_PAUSE));
        self.progress.fail(&self.shared.saga, error);
        if self.progress.state == State::Running && self.can_give_up() {
            pause = pause.min(self.progress.time_left());
        }
        self.save(pause).await?;

        let Progress { state, step, failures, error, .. } = &self.progress;
        match state {
            State::Stuck => error!(step, failures, error, "a saga is stuck"),
            _ => warn!(step, failures, error, "a saga's step failed, and will be tried again"),
        }
        metrics::counter!("saga_failed_tries_total", "saga" => self.shared.saga.name).increment(1);
        Ok(Some(pause))
    }

    async fn save(&mut self, hold: Duration) -> anyhow::Result<()> {
        let save = store::save(&self.shared.pool, self.id, self.version, &self.progress, hold);
        timeout(self.shared.settings.try_timeout, save).await??;
        self.saved();
        Ok(())
    }

    fn saved(&mut self) {
        self.version += 1;
        self.progress.unsaved.clear();
    }
}

/// Spreads pauses out, so that sagas which stopped together do not all come back together.
fn with_jitter(pause: Duration) -> Duration {
    pause.mul_f64(1.0 - fastrand::f64() / 2.0)
}
