//! Where a saga stands, and where it goes next. Nothing here waits or touches the database.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::definition::Step;
use crate::{Outcome, Saga};

/// The reason of a saga that turned back because a step passed its deadline.
pub const TIMED_OUT: &str = "timed_out";

/// Enough of an error to act on. It is written again at every failure.
const MAX_ERROR_CHARS: usize = 1_000;

/// What a saga is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum State {
    /// Going forward.
    Running,
    /// Going back.
    Undoing,
    /// Something that cannot be given up keeps failing. It is still retried, and a person should look.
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
    /// How many tries failed first.
    pub failures: i32,
    /// The last of those failures.
    pub error: Option<String>,
    /// When it was over.
    pub at: DateTime<Utc>,
}

/// Forward or back.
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
    /// The present step or undo is over: goes on to the next, which gets `allowed` to succeed.
    pub fn advance<A: 'static, D: 'static>(&mut self, saga: &Saga<A, D>, ending: Ending, allowed: Duration) {
        let Some(step) = self.step.take() else {
            self.state = if self.reason.is_some() { State::Undone } else { State::Completed };
            (self.failures, self.error) = (0, None);
            return;
        };
        let action =
            if self.reason.is_some() && ending == Ending::Done { Direction::Undo } else { Direction::Run };
        let in_effect = match ending {
            Ending::Done => action == Direction::Run,
            Ending::Refused => false,
            // A call may have got through unanswered. A local step cannot have: it commits with its record.
            Ending::TimedOut => !saga.find(&step).is_ok_and(|step| matches!(step.run, Action::Local(_))),
        };
        if in_effect {
            self.done.push(step.clone());
        }
        (self.state, self.step) = match self.reason {
            None => (State::Running, saga.step_after(&step).map(str::to_owned)),
            Some(_) => (State::Undoing, self.next_undo(saga)),
        };
        self.deadline = Some(Utc::now() + allowed);
        let (failures, error) = (std::mem::take(&mut self.failures), self.error.take());
        self.unsaved.push(Entry { step, action, outcome: ending, failures, error, at: Utc::now() });
    }

    /// A step that this release does not know is never skipped: it may have an undo.
    fn next_undo<A: 'static, D: 'static>(&mut self, saga: &Saga<A, D>) -> Option<String> {
        std::iter::from_fn(|| self.done.pop())
            .find(|name| !saga.find(name).is_ok_and(|step| step.undo.is_none()))
    }

    /// The present step waits. The next claim gives it a new deadline, so neither the wait nor the queue counts.
    pub fn wait(&mut self) {
        (self.state, self.deadline) = (State::Running, None);
    }

    /// Counts a failed try. Past the deadline, what cannot be given up is stuck.
    pub fn fail<A: 'static, D: 'static>(&mut self, saga: &Saga<A, D>, error: &anyhow::Error) {
        self.failures = self.failures.saturating_add(1);
        self.error = Some(storable(&format!("{error:#}")));
        if !self.can_give_up(saga) && self.time_left().is_zero() {
            self.state = State::Stuck;
        }
    }

    /// Only a step can be given up. An undo and the outcome are tried until they succeed.
    ///
    /// A call with no undo cannot be given up either, nor can any step after it. That call may be in effect even
    /// if it was never answered, and turning back would refund a customer who keeps the goods.
    pub fn can_give_up<A: 'static, D: 'static>(&self, saga: &Saga<A, D>) -> bool {
        let mut begun = self.done.iter().chain(&self.step).filter_map(|name| saga.find(name).ok());
        self.reason.is_none() && self.step.is_some() && !begun.any(Step::is_call_without_undo)
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| (deadline - Utc::now()).to_std().unwrap_or_default())
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Completed | State::Undone)
    }

    pub fn outcome(&self) -> Outcome {
        self.reason.clone().map_or(Outcome::Completed, |reason| Outcome::Undone { reason })
    }
}

/// A participant's words can hold a NUL, which PostgreSQL refuses. The saga could then never be saved.
pub fn storable(text: &str) -> String {
    text.chars().filter(|c| *c != '\0').take(MAX_ERROR_CHARS).collect()
}
