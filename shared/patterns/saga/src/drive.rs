//! The saga pattern: run the steps in order, and if one cannot be done, undo (compensate) the earlier ones.
//!
//! Progress is saved in the saga's row after each step and undo, so any replica can resume there after a crash.
//! The step that was running is then run again, so every call to another service must be safe to repeat.

use crate::attempt::Answer;
use crate::execution::{Execution, Interruption};
use crate::{Ending, State, TIMED_OUT};

impl<A: 'static, D: 'static> Execution<'_, A, D> {
    /// Takes one saga onward from its saved progress. An attempt that fails or hangs leaves through `?`. The
    /// orchestrator then calls [`retry_later`](Self::retry_later), and after a pause it calls this again.
    pub async fn drive(&mut self, data: &D) -> Result<(), Interruption> {
        // Forward: each step in order, until all are done or the saga starts undoing.
        while let Some(step) = self.next_step()? {
            if self.can_time_out() && self.progress.is_past_deadline() {
                // A timeout is not a refusal. The call may have taken effect, so this step is undone too.
                self.start_undoing(Ending::TimedOut, TIMED_OUT);
            } else if let Answer::Refused(reason) = self.attempt(&step.run, data).await? {
                // The service said no and did nothing, so only the earlier steps are undone.
                self.start_undoing(Ending::Refused, &reason);
            }
        }
        // Back, only after a timeout or a refusal: the undos, in reverse order. An undo cannot be refused.
        while let Some(undo) = self.next_undo()? {
            self.attempt(undo, data).await?;
        }
        // The saga ends as completed or undone, in one transaction with its `finish` function.
        self.finish(data).await
    }

    /// Schedules another attempt at whatever failed. The pause doubles with each failure.
    pub async fn retry_later(&mut self, error: &anyhow::Error) -> anyhow::Result<()> {
        self.progress.count_failure(error);
        // An undo and `finish` cannot time out. Nor can a call that has no undo, or any step after it.
        // Past the deadline they are still retried, but the saga shows as stuck, so that a person looks.
        if !self.can_time_out() && self.progress.is_past_deadline() {
            self.progress.state = State::Stuck;
        }
        self.back_off().await
    }
}
