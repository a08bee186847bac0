//! A saga's list of steps, and starting one.

use anyhow::Context;
use events::Cause;
use serde::Serialize;
use sqlx::types::Json;
use uuid::Uuid;
use worker::WakeUp;

use crate::action::{self, Action, Finish, FinishFn, LocalFn, RemoteFn};
use crate::{StepError, Tx};

/// Steps that take effect together or not at all. Each gets the service's state `A` and the saga's data `D`.
///
/// Build it once, and share it in an `Arc` between the code that starts sagas and the
/// [`Orchestrator`](crate::Orchestrator).
pub struct Saga<A, D> {
    pub(crate) name: &'static str,
    pub(crate) steps: Vec<Step<A, D>>,
    pub(crate) finish: Option<Finish<A, D>>,
    pub(crate) wake_up: WakeUp,
}

pub(crate) struct Step<A, D> {
    pub name: &'static str,
    pub run: Action<A, D>,
    pub undo: Option<Action<A, D>>,
}

impl<A, D> Step<A, D> {
    pub fn is_call_without_undo(&self) -> bool {
        matches!(self.run, Action::Remote(_)) && self.undo.is_none()
    }
}

impl<A: 'static, D: 'static> Saga<A, D> {
    /// A saga with no steps yet. Its name and its steps' names are stored, so later releases must keep them.
    pub fn new(name: &'static str) -> Self {
        Self { name, steps: Vec::new(), finish: None, wake_up: WakeUp::default() }
    }

    /// Adds a call to another service: `async fn(&A, &D) -> StepResult`. It must be safe to repeat.
    ///
    /// Without an undo, neither it nor a later step times out: they are retried until they are answered.
    ///
    /// # Panics
    /// If the name is taken.
    pub fn step(self, name: &'static str, run: impl for<'a> RemoteFn<'a, A, D, StepError>) -> Self {
        self.with_step(name, Action::remote(run))
    }

    /// Sets the undo (compensation) of the last step added: `async fn(&A, &D) -> anyhow::Result<()>`.
    ///
    /// It must be safe to repeat. If the step timed out, the undo can reach the service first. The service must
    /// then refuse the step when it arrives.
    ///
    /// # Panics
    /// If there is no step yet.
    pub fn undo(self, undo: impl for<'a> RemoteFn<'a, A, D, anyhow::Error>) -> Self {
        self.with_undo(Action::remote(undo))
    }

    /// Adds a change to the saga's own database: `async fn(&mut Tx, &A, &D) -> StepResult`.
    ///
    /// It commits with the saga's progress, so it takes effect once. A refusal rolls it back.
    ///
    /// # Panics
    /// If the name is taken.
    pub fn local_step(self, name: &'static str, run: impl for<'a> LocalFn<'a, A, D, StepError>) -> Self {
        self.with_step(name, Action::local(run))
    }

    /// Sets an undo that commits with the saga's progress: `async fn(&mut Tx, &A, &D) -> anyhow::Result<()>`.
    ///
    /// # Panics
    /// If there is no step yet.
    pub fn local_undo(self, undo: impl for<'a> LocalFn<'a, A, D, anyhow::Error>) -> Self {
        self.with_undo(Action::local(undo))
    }

    /// Sets the work that commits with the saga's end: `async fn(&mut Tx, &A, &D, Outcome) -> anyhow::Result<()>`.
    pub fn finish(mut self, finish: impl for<'a> FinishFn<'a, A, D>) -> Self {
        self.finish = Some(action::finish(finish));
        self
    }

    /// Starts a saga if `tx` commits. Call [`wake`](Self::wake) after the commit.
    ///
    /// `data` never changes, so put in it every id that the steps will need.
    pub async fn start(&self, tx: &mut Tx, id: Uuid, data: &D) -> sqlx::Result<()>
    where
        D: Serialize + Sync,
    {
        sqlx::query("insert into sagas (id, name, step, data, cause) values ($1, $2, $3, $4, $5)")
            .bind(id)
            .bind(self.name)
            .bind(self.steps.first().map(|step| step.name))
            .bind(Json(data))
            .bind(Json(Cause::current()))
            .execute(&mut **tx)
            .await?;
        Ok(())
    }

    /// Makes this process's orchestrator look for work now, and not at its next poll.
    pub fn wake(&self) {
        self.wake_up.wake();
    }

    fn with_step(mut self, name: &'static str, run: Action<A, D>) -> Self {
        assert!(self.find(name).is_err(), "the saga `{}` has two steps called `{name}`", self.name);
        self.steps.push(Step { name, run, undo: None });
        self
    }

    fn with_undo(mut self, undo: Action<A, D>) -> Self {
        let Some(step) = self.steps.last_mut() else {
            panic!("the saga `{}` has an undo before its first step", self.name)
        };
        step.undo = Some(undo);
        self
    }

    pub(crate) fn find(&self, name: &str) -> anyhow::Result<&Step<A, D>> {
        let step = self.steps.iter().find(|step| step.name == name);
        step.with_context(|| format!("this release has no step called `{name}`"))
    }

    pub(crate) fn step_after(&self, name: &str) -> Option<&'static str> {
        self.steps.iter().map(|step| step.name).skip_while(|step| *step != name).nth(1)
    }
}
