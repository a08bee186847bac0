//! One attempt at a step, an undo or `finish`, and the write that records its success.
//!
//! A local action commits in one transaction with the saga's progress. A call to another service cannot, so its
//! success is written just before the next call, or with the next local action. If the replica dies before that
//! write, the call is repeated and gives the same answer.

use std::panic::AssertUnwindSafe;

use anyhow::{Context, anyhow};
use futures::FutureExt;
use tokio::time::timeout;

use crate::action::Action;
use crate::execution::{Execution, Interruption};
use crate::orchestrator::Shared;
use crate::{Ending, StepError, StepResult, store};

/// A definite result of an attempt.
pub enum Answer {
    /// It took effect, and the saga's progress has moved on.
    Done,
    Refused(String),
}

impl<A: 'static, D: 'static> Execution<'_, A, D> {
    pub async fn attempt(&mut self, action: &Action<A, D>, data: &D) -> Result<Answer, Interruption> {
        self.attempt_or_finish(Some(action), data).await
    }

    pub async fn finish(&mut self, data: &D) -> Result<(), Interruption> {
        self.attempt_or_finish(None, data).await?;
        let outcome = if self.progress.is_undoing() { "undone" } else { "completed" };
        metrics::counter!("sagas_ended_total", "saga" => self.shared.saga.name, "outcome" => outcome)
            .increment(1);
        Ok(())
    }

    async fn attempt_or_finish(
        &mut self,
        action: Option<&Action<A, D>>,
        data: &D,
    ) -> Result<Answer, Interruption> {
        if self.stop.is_cancelled() {
            return Err(Interruption::ShuttingDown);
        }
        // The row must name a call before it is made. Otherwise a replica that resumes would not know to undo it.
        if matches!(action, Some(Action::Remote(_))) && !self.progress.unsaved.is_empty() {
            self.save(self.shared.settings.lease()).await.map_err(Interruption::CannotSave)?;
        }
        let mut limit = self.shared.settings.try_timeout;
        if self.can_time_out() {
            limit = limit.min(self.progress.time_left());
        }
        match timeout(limit, AssertUnwindSafe(self.perform(action, data)).catch_unwind()).await {
            Ok(Ok(Ok(()))) => Ok(Answer::Done),
            Ok(Ok(Err(StepError::Refused(reason)))) => Ok(Answer::Refused(reason)),
            Ok(Ok(Err(StepError::NotYet))) => Err(Interruption::NotYet),
            Ok(Ok(Err(StepError::Failed(error)))) => Err(Interruption::Failed(error)),
            Ok(Err(_panic)) => Err(Interruption::Failed(anyhow!("it panicked"))),
            Err(_elapsed) => Err(Interruption::Failed(anyhow!("no answer within {} ms", limit.as_millis()))),
        }
    }

    async fn perform(&mut self, action: Option<&Action<A, D>>, data: &D) -> StepResult {
        let Shared { saga, pool, app, settings, .. } = self.shared;
        if let Some(Action::Remote(call)) = action {
            call(app, data).await?;
            self.progress.advance(saga, Ending::Done, settings.step_deadline);
            return Ok(());
        }

        let mut next = self.progress.clone();
        next.advance(saga, Ending::Done, settings.step_deadline);
        let mut tx = store::begin(pool, settings.try_timeout).await?;
        // Progress is saved before the work. The work may lock a row that many sagas need, such as a release's
        // stock, and this order holds that lock for the shortest time.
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
        self.mark_saved();
        Ok(())
    }
}
