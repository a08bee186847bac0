//! Where a saga stands, and where it goes next. Nothing here waits or touches the database.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::definition::Step;
use crate::{Outcome, Saga};

/// The reason of a saga that was undone because a step passed its deadline.
pub const TIMED_OUT: &str = "timed_out";

/// An error's text is cut to this length, because it is written to the row at every failure.
const MAX_ERROR_CHARS: usize = 1_000;

/// What a saga is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum State {
    /// Running its steps.
    Running,
    /// Undoing its steps, in reverse.
    Undoing,
    /// An undo, `finish` or a step that cannot time out is failing past its deadline, or this release cannot run
    /// the saga. It is still retried, and a person should look.
    Stuck,
    /// Ended, with every step in effect.
    Completed,
    /// Ended, with no step in effect.
    Undone,
}

/// A step or an undo that is over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The step's name.
    pub step: String,
    /// Whether this was the step itself or its undo.
    pub action: Direction,
    /// How it went.
    pub outcome: Ending,
    /// How many attempts failed first.
    pub failures: i32,
    /// The last of those failures.
    pub error: Option<String>,
    /// When it was over.
    pub at: DateTime<Utc>,
}

/// Whether an [`Entry`] is about a step or about its undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// The step itself.
    Run,
    /// Its undo.
    Undo,
}

/// How a step went. An undo can only end as `Done`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It took effect.
    Done,
    /// The participant said no.
    Refused,
    /// It had not succeeded by its deadline.
    TimedOut,
}

/// The part of a saga's row that changes. The migration explains each column.
#[derive(Clone, sqlx::FromRow)]
pub struct Progress {
    pub state: State,
    pub step: Option<String>,
    pub done: Vec<String>,
    pub reason: Option<String>,
    pub deadline: Option<DateTime<Utc>>,
    pub failures: i32,
    pub error: Option<String>,
    /// What the next write adds to the history.
    #[sqlx(skip)]
    pub unsaved: Vec<Entry>,
}

impl Progress {
    /// Records how the present step or undo ended, and moves to the next, whose deadline is `allowed` from now.
    /// With nothing left to run, it ends the saga.
    pub fn advance<A: 'static, D: 'static>(&mut self, saga: &Saga<A, D>, ending: Ending, allowed: Duration) {
        let Some(step) = self.step.take() else {
            self.state = if self.is_undoing() { State::Undone } else { State::Completed };
            (self.failures, self.error) = (0, None);
            return;
        };
        let action =
            if self.is_undoing() && ending == Ending::Done { Direction::Undo } else { Direction::Run };
        let in_effect = match ending {
            Ending::Done => action == Direction::Run,
            Ending::Refused => false,
            // A call may have taken effect and lost its reply. A local step cannot have, because it commits
            // together with the saga's progress.
            Ending::TimedOut => !saga.find(&step).is_ok_and(|step| matches!(step.run, Action::Local(_))),
        };
        if in_effect {
            self.done.push(step.clone());
        }
        (self.state, self.step) = match self.reason {
            None => (State::Running, saga.step_after(&step).map(str::to_owned)),
            Some(_) => (State::Undoing, self.pop_step_to_undo(saga)),
        };
        self.deadline = Some(Utc::now() + allowed);
        let (failures, error) = (std::mem::take(&mut self.failures), self.error.take());
        self.unsaved.push(Entry { step, action, outcome: ending, failures, error, at: Utc::now() });
    }

    /// Takes steps off `done`, latest first, up to one that has an undo. A step that this release does not know
    /// is never skipped: it may have one.
    fn pop_step_to_undo<A: 'static, D: 'static>(&mut self, saga: &Saga<A, D>) -> Option<String> {
        std::iter::from_fn(|| self.done.pop())
            .find(|name| !saga.find(name).is_ok_and(|step| step.undo.is_none()))
    }

    /// The step answered `NotYet`. Its deadline is cleared and the next lease sets a new one, so waiting cannot
    /// make it time out.
    pub fn wait(&mut self) {
        (self.state, self.deadline) = (State::Running, None);
    }

    pub fn count_failure(&mut self, error: &anyhow::Error) {
        self.failures = self.failures.saturating_add(1);
        self.error = Some(storable(&format!("{error:#}")));
    }

    /// Only a step can time out. An undo and `finish` are retried until they succeed.
    ///
    /// A call with no undo cannot time out either, nor can any step after it. Say that "deliver" has no undo and
    /// its reply is lost. It may have taken effect, so undoing "charge" would refund a customer who has the goods.
    pub fn can_time_out<A: 'static, D: 'static>(&self, saga: &Saga<A, D>) -> bool {
        let mut begun = self.done.iter().chain(&self.step).filter_map(|name| saga.find(name).ok());
        self.reason.is_none() && self.step.is_some() && !begun.any(Step::is_call_without_undo)
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| (deadline - Utc::now()).to_std().unwrap_or_default())
    }

    pub fn is_past_deadline(&self) -> bool {
        self.time_left().is_zero()
    }

    /// `state` cannot tell, because a stuck saga may be going either way.
    pub fn is_undoing(&self) -> bool {
        self.reason.is_some()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Completed | State::Undone)
    }

    pub fn outcome(&self) -> Outcome {
        self.reason.clone().map_or(Outcome::Completed, |reason| Outcome::Undone { reason })
    }
}

/// Makes another service's error text safe to store. PostgreSQL refuses a NUL, so the saga could never be saved.
pub fn storable(text: &str) -> String {
    text.chars().filter(|c| *c != '\0').take(MAX_ERROR_CHARS).collect()
}
