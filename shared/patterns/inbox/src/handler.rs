//! The three kinds of handler, and the `fetch` that one of them takes.
//!
//! The traits exist because Rust cannot yet say "an async function that borrows its arguments and can
//! move between threads". Any `async fn` with the right arguments implements them.

use anyhow::Result;
use events::Envelope;
use futures::future::BoxFuture;

use crate::Tx;

type Call<'a, T = ()> = BoxFuture<'a, Result<T>>;

/// An `async fn(tx: &mut Tx, state: &S, event: Envelope<E>) -> anyhow::Result<()>`.
pub trait Handler<'a, S, E>: Send + Sync + 'static {
    /// Calls the function.
    fn call(&self, tx: &'a mut Tx, state: &'a S, event: Envelope<E>) -> Call<'a>;
}

/// An `async fn(tx: &mut Tx, state: &S, events: &[Envelope<E>]) -> anyhow::Result<()>`.
pub trait BatchHandler<'a, S, E>: Send + Sync + 'static {
    /// Calls the function.
    fn call(&self, tx: &'a mut Tx, state: &'a S, events: &'a [Envelope<E>]) -> Call<'a>;
}

/// An `async fn(state: &S, event: &Envelope<E>) -> anyhow::Result<T>`.
pub trait Fetch<'a, S, E, T>: Send + Sync + 'static {
    /// Calls the function.
    fn call(&self, state: &'a S, event: &'a Envelope<E>) -> Call<'a, T>;
}

/// An `async fn(tx: &mut Tx, state: &S, event: Envelope<E>, fetched: T) -> anyhow::Result<()>`.
pub trait FetchedHandler<'a, S, E, T>: Send + Sync + 'static {
    /// Calls the function.
    fn call(&self, tx: &'a mut Tx, state: &'a S, event: Envelope<E>, fetched: T) -> Call<'a>;
}

impl<'a, S: 'a, E, F, Fut> Handler<'a, S, E> for F
where
    F: Fn(&'a mut Tx, &'a S, Envelope<E>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<()>> + Send + 'a,
{
    fn call(&self, tx: &'a mut Tx, state: &'a S, event: Envelope<E>) -> Call<'a> {
        Box::pin(self(tx, state, event))
    }
}

impl<'a, S: 'a, E: 'a, F, Fut> BatchHandler<'a, S, E> for F
where
    F: Fn(&'a mut Tx, &'a S, &'a [Envelope<E>]) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<()>> + Send + 'a,
{
    fn call(&self, tx: &'a mut Tx, state: &'a S, events: &'a [Envelope<E>]) -> Call<'a> {
        Box::pin(self(tx, state, events))
    }
}

impl<'a, S: 'a, E: 'a, T, F, Fut> Fetch<'a, S, E, T> for F
where
    F: Fn(&'a S, &'a Envelope<E>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<T>> + Send + 'a,
{
    fn call(&self, state: &'a S, event: &'a Envelope<E>) -> Call<'a, T> {
        Box::pin(self(state, event))
    }
}

impl<'a, S: 'a, E, T, F, Fut> FetchedHandler<'a, S, E, T> for F
where
    F: Fn(&'a mut Tx, &'a S, Envelope<E>, T) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<()>> + Send + 'a,
{
    fn call(&self, tx: &'a mut Tx, state: &'a S, event: Envelope<E>, fetched: T) -> Call<'a> {
        Box::pin(self(tx, state, event, fetched))
    }
}
