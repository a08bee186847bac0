//! The three shapes of a handler, and how each becomes the one shape that the inbox runs.
//!
//! The traits exist because Rust cannot yet say "an async function that borrows its arguments and can
//! move between threads". Any `async fn` with the right arguments has them.

use std::sync::Arc;

use anyhow::Result;
use events::{Cause, Envelope, Event};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use crate::Tx;
use crate::failure::{Suspect, Undecodable};
use crate::record::Record;

/// Enough to hide a call's latency, and too few to flood the service that is called.
const FETCHES_AT_ONCE: usize = 4;

/// An `async fn(tx: &mut Tx, state: &S, event: Envelope<E>) -> anyhow::Result<()>`.
pub trait Handler<'a, S, E>: Send + Sync + 'static {
    /// Calls the function.
    fn call(&self, tx: &'a mut Tx, state: &'a S, event: Envelope<E>) -> BoxFuture<'a, Result<()>>;
}

/// An `async fn(tx: &mut Tx, state: &S, events: &[Envelope<E>]) -> anyhow::Result<()>`.
pub trait BatchHandler<'a, S, E>: Send + Sync + 'static {
    /// Calls the function.
    fn call(&self, tx: &'a mut Tx, state: &'a S, events: &'a [Envelope<E>]) -> BoxFuture<'a, Result<()>>;
}

/// An `async fn(state: &S, event: &Envelope<E>) -> anyhow::Result<T>`.
pub trait Fetch<'a, S, E, T>: Send + Sync + 'static {
    /// Calls the function.
    fn call(&self, state: &'a S, event: &'a Envelope<E>) -> BoxFuture<'a, Result<T>>;
}

/// An `async fn(tx: &mut Tx, state: &S, event: Envelope<E>, fetched: T) -> anyhow::Result<()>`.
pub trait FetchedHandler<'a, S, E, T>: Send + Sync + 'static {
    /// Calls the function.
    fn call(&self, tx: &'a mut Tx, state: &'a S, event: Envelope<E>, fetched: T)
    -> BoxFuture<'a, Result<()>>;
}

impl<'a, S: 'a, E, F, Fut> Handler<'a, S, E> for F
where
    F: Fn(&'a mut Tx, &'a S, Envelope<E>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<()>> + Send + 'a,
{
    fn call(&self, tx: &'a mut Tx, state: &'a S, event: Envelope<E>) -> BoxFuture<'a, Result<()>> {
        Box::pin(self(tx, state, event))
    }
}

impl<'a, S: 'a, E: 'a, F, Fut> BatchHandler<'a, S, E> for F
where
    F: Fn(&'a mut Tx, &'a S, &'a [Envelope<E>]) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<()>> + Send + 'a,
{
    fn call(&self, tx: &'a mut Tx, state: &'a S, events: &'a [Envelope<E>]) -> BoxFuture<'a, Result<()>> {
        Box::pin(self(tx, state, events))
    }
}

impl<'a, S: 'a, E: 'a, T, F, Fut> Fetch<'a, S, E, T> for F
where
    F: Fn(&'a S, &'a Envelope<E>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<T>> + Send + 'a,
{
    fn call(&self, state: &'a S, event: &'a Envelope<E>) -> BoxFuture<'a, Result<T>> {
        Box::pin(self(state, event))
    }
}

impl<'a, S: 'a, E, T, F, Fut> FetchedHandler<'a, S, E, T> for F
where
    F: Fn(&'a mut Tx, &'a S, Envelope<E>, T) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<()>> + Send + 'a,
{
    fn call(
        &self,
        tx: &'a mut Tx,
        state: &'a S,
        event: Envelope<E>,
        fetched: T,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(self(tx, state, event, fetched))
    }
}

/// The half that runs before the transaction: it decodes records of one type, and fetches for them.
pub(crate) type Route<S> =
    Box<dyn for<'a> Fn(&'a S, &'a [Record]) -> BoxFuture<'a, Result<Apply<S>>> + Send + Sync>;

/// The half that runs in the transaction. It is told, for each record, whether that one was claimed.
pub(crate) type Apply<S> =
    Box<dyn for<'a> FnOnce(&'a mut Tx, &'a S, &'a [bool]) -> BoxFuture<'a, Result<()>> + Send>;

pub(crate) fn one_by_one<S: Sync + 'static, E: Event>(handler: impl for<'a> Handler<'a, S, E>) -> Route<S> {
    let handler = Arc::new(handler);
    Box::new(move |_, records| {
        let handler = handler.clone();
        Box::pin(async move {
            let events = decode::<E>(records)?;
            let apply: Apply<S> = Box::new(|tx, state, claimed| {
                Box::pin(async move {
                    for event in only(claimed, events) {
                        for_event::<E, _>(event.cause(), handler.call(tx, state, event)).await?;
                    }
                    Ok(())
                })
            });
            Ok(apply)
        })
    })
}

pub(crate) fn in_sets<S: Sync + 'static, E: Event>(handler: impl for<'a> BatchHandler<'a, S, E>) -> Route<S> {
    let handler = Arc::new(handler);
    Box::new(move |_, records| {
        let handler = handler.clone();
        Box::pin(async move {
            let events = decode::<E>(records)?;
            let apply: Apply<S> = Box::new(|tx, state, claimed| {
                Box::pin(async move {
                    let events = only(claimed, events);
                    let cause = match events.as_slice() {
                        [] => return Ok(()),
                        [event] => event.cause(),
                        _ => Cause::default(),
                    };
                    cause.scope(E::TYPE, handler.call(tx, state, &events)).await
                })
            });
            Ok(apply)
        })
    })
}

pub(crate) fn after_fetching<S: Sync + 'static, E: Event, T: Send + 'static>(
    fetch: impl for<'a> Fetch<'a, S, E, T>,
    handler: impl for<'a> FetchedHandler<'a, S, E, T>,
) -> Route<S> {
    let (fetch, handler) = (Arc::new(fetch), Arc::new(handler));
    Box::new(move |state, records| {
        let (fetch, handler) = (fetch.clone(), handler.clone());
        Box::pin(async move {
            let events = decode::<E>(records)?;
            let fetches: Vec<_> = events
                .iter()
                .map(|event| for_event::<E, _>(event.cause(), fetch.call(state, event)))
                .collect();
            let fetched: Vec<T> = stream::iter(fetches).buffered(FETCHES_AT_ONCE).try_collect().await?;
            let apply: Apply<S> = Box::new(|tx, state, claimed| {
                Box::pin(async move {
                    for (event, fetched) in only(claimed, events.into_iter().zip(fetched)) {
                        for_event::<E, _>(event.cause(), handler.call(tx, state, event, fetched)).await?;
                    }
                    Ok(())
                })
            });
            Ok(apply)
        })
    })
}

/// Runs work for one event in its cause, and names the event if the work fails.
async fn for_event<E: Event, T>(cause: Cause, work: BoxFuture<'_, Result<T>>) -> Result<T> {
    let event_id = cause.causation_id.clone();
    cause.scope(E::TYPE, work).await.map_err(|error| Suspect { event_id, error }.into())
}

fn decode<E: Event>(records: &[Record]) -> Result<Vec<Envelope<E>>, Undecodable> {
    records.iter().map(|record| Ok(serde_json::from_slice(&record.payload)?)).collect()
}

fn only<T>(claimed: &[bool], items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().zip(claimed).filter_map(|(item, claimed)| claimed.then_some(item)).collect()
}
