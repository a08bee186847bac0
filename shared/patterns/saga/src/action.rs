//! The signatures of steps, undos and `finish`, and the boxes in which a saga keeps those functions.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
pub use pg::Tx;

/// What a step returns. `?` turns any error into [`StepError::Failed`].
pub type StepResult = Result<(), StepError>;

/// Why a step did not succeed.
#[derive(Debug)]
pub enum StepError {
    /// The participant said no, for this reason, and did nothing. The earlier steps are undone.
    Refused(String),
    /// Nobody knows whether the step took effect. It is retried until its deadline, and then undone. If it
    /// cannot be undone, it is retried without end.
    Failed(anyhow::Error),
    /// The step did nothing, because it must wait for other work, such as another saga that holds the last seat.
    /// It is run again for as long as it returns this. A wait is not a failure, and has no deadline.
    NotYet,
}

impl<E: Into<anyhow::Error>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// How a saga ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every step took effect.
    Completed,
    /// No step that has an undo is left in effect.
    Undone {
        /// The refusal's reason, or [`TIMED_OUT`](crate::TIMED_OUT).
        reason: String,
    },
}

type Work<'a> = BoxFuture<'a, StepResult>;
pub type Remote<A, D> = Arc<dyn for<'a> Fn(&'a A, &'a D) -> Work<'a> + Send + Sync>;
pub type Local<A, D> = Arc<dyn for<'a> Fn(&'a mut Tx, &'a A, &'a D) -> Work<'a> + Send + Sync>;
pub type Finish<A, D> = Arc<dyn for<'a> Fn(&'a mut Tx, &'a A, &'a D, Outcome) -> Work<'a> + Send + Sync>;

/// A step or an undo.
pub enum Action<A, D> {
    Remote(Remote<A, D>),
    Local(Local<A, D>),
}

impl<A: 'static, D: 'static> Action<A, D> {
    pub fn remote<E: Into<StepError> + 'static>(call: impl for<'a> RemoteFn<'a, A, D, E>) -> Self {
        Self::Remote(Arc::new(move |app, data| call(app, data).err_into().boxed()))
    }

    pub fn local<E: Into<StepError> + 'static>(work: impl for<'a> LocalFn<'a, A, D, E>) -> Self {
        Self::Local(Arc::new(move |tx, app, data| work(tx, app, data).err_into().boxed()))
    }
}

pub fn finish<A: 'static, D: 'static>(work: impl for<'a> FinishFn<'a, A, D>) -> Finish<A, D> {
    Arc::new(move |tx, app, data, outcome| work(tx, app, data, outcome).err_into().boxed())
}

// `AsyncFn` cannot require that its future is `Send`, so each shape of `async fn` gets a trait that can.

/// `async fn(&A, &D) -> Result<(), E>`
pub trait RemoteFn<'a, A: 'a, D: 'a, E>: Fn(&'a A, &'a D) -> Self::Future + Send + Sync + 'static {
    type Future: Future<Output = Result<(), E>> + Send + 'a;
}

impl<'a, A: 'a, D: 'a, E, F, W> RemoteFn<'a, A, D, E> for F
where
    F: Fn(&'a A, &'a D) -> W + Send + Sync + 'static,
    W: Future<Output = Result<(), E>> + Send + 'a,
{
    type Future = W;
}

/// `async fn(&mut Tx, &A, &D) -> Result<(), E>`
pub trait LocalFn<'a, A: 'a, D: 'a, E>:
    Fn(&'a mut Tx, &'a A, &'a D) -> Self::Future + Send + Sync + 'static
{
    type Future: Future<Output = Result<(), E>> + Send + 'a;
}

impl<'a, A: 'a, D: 'a, E, F, W> LocalFn<'a, A, D, E> for F
where
    F: Fn(&'a mut Tx, &'a A, &'a D) -> W + Send + Sync + 'static,
    W: Future<Output = Result<(), E>> + Send + 'a,
{
    type Future = W;
}

/// `async fn(&mut Tx, &A, &D, Outcome) -> anyhow::Result<()>`
pub trait FinishFn<'a, A: 'a, D: 'a>:
    Fn(&'a mut Tx, &'a A, &'a D, Outcome) -> Self::Future + Send + Sync + 'static
{
    type Future: Future<Output = anyhow::Result<()>> + Send + 'a;
}

impl<'a, A: 'a, D: 'a, F, W> FinishFn<'a, A, D> for F
where
    F: Fn(&'a mut Tx, &'a A, &'a D, Outcome) -> W + Send + Sync + 'static,
    W: Future<Output = anyhow::Result<()>> + Send + 'a,
{
    type Future = W;
}
