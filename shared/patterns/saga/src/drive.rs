//! The saga pattern: run the steps in order, and if one cannot be done, undo (compensate) the earlier ones.
//!
//! One replica at a time holds a lease on the saga's row, and saves its progress there. After a crash, another
//! resumes from that row. So a call to another service may be repeated, and its undo may even arrive before it.

use crate::attempt::Answer;
use crate::execution::{Execution, Interruption};
use crate::{Ending, State, TIMED_OUT};

/// `A` is the application, which every step gets. `D` is this saga's data, such as an order.
impl<A: 'static, D: 'static> Execution<'_, A, D> {
    /// Goes on from the saved progress. `attempt` runs a step or an undo once, and moves the progress on if it succeeds.
    /// If it fails or hangs, `?` leaves this function. [`retry_later`](Self::retry_later) then schedules a new call.
    pub async fn drive(&mut self, data: &D) -> Result<(), Interruption> {
        // Forward: each step in order, until all are done or the saga starts undoing. Each has its own deadline.
        while let Some(step) = self.next_step()? {
            if self.can_time_out() && self.progress.is_past_deadline() {
                // A timeout is not a refusal. The call may have taken effect, so this step is undone too.
                self.start_undoing(Ending::TimedOut, TIMED_OUT);
                continue;
            }
            match self.attempt(&step.run, data).await? {
                Answer::Done => {}
                // The service said no and did nothing, so only the earlier steps are undone.
                Answer::Refused(reason) => self.start_undoing(Ending::Refused, &reason),
            }
        }
        // Back, only after a timeout or a refusal: the undos, in reverse order. Each is retried until it succeeds.
        while let Some(undo) = self.next_undo()? {
            self.attempt(undo, data).await?;
        }
        // The saga ends as completed or undone, in one transaction with the application's own last write.
        self.finish(data).await
    }

    /// Saves when the next attempt is due. The pause doubles with each failure.
    pub async fn retry_later(&mut self, error: &anyhow::Error) -> anyhow::Result<()> {
        self.progress.count_failure(error);
        // An undo is never given up. Nor is any step once a call with no undo, such as "deliver", has begun.
        // Past the deadline these are still retried, but the saga shows as stuck, so that a person looks.
        if !self.can_time_out() && self.progress.is_past_deadline() {
            self.progress.state = State::Stuck;
        }
        self.back_off().await
    }
}
