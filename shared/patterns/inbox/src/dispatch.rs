//! Finds the handler for a record, and wraps each kind of handler in the same two halves: [`Prepare`] and [`Apply`].

use std::sync::Arc;

use anyhow::Result;
use events::{Cause, DerivedIds, Envelope, Event};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use crate::failure::{EventError, Undecodable};
use crate::record::{EnvelopeHeader, Partition, Record};
use crate::unreadable::check_version;
use crate::{BatchHandler, Fetch, FetchedHandler, Handler, Inbox, Tx};

/// Enough to hide a call's latency, and too few to flood the service that is called.
const FETCHES_AT_ONCE: usize = 4;

/// The half that runs before the transaction: it decodes records of one type, and fetches for them.
pub(crate) type Prepare<S> =
    Arc<dyn for<'a> Fn(&'a S, &'a [Record]) -> BoxFuture<'a, Result<Apply<S>>> + Send + Sync>;

/// The half that runs in the transaction. It is told, for each record, whether it is new.
pub(crate) type Apply<S> =
    Box<dyn for<'a> FnOnce(&'a mut Tx, &'a S, &'a [bool]) -> BoxFuture<'a, Result<()>> + Send>;

impl<S> Inbox<S> {
    /// The handler for a record's type, if there is one. It fails for a record that is not an event,
    /// and for a newer version of a type that has a handler.
    pub(crate) fn handler_for(&self, partition: &Partition, record: &Record) -> Result<Option<&Prepare<S>>> {
        let event_type = match &record.event_type {
            Some(event_type) => event_type,
            // Parsing it again gives the reason why it is not an event.
            None => &EnvelopeHeader::of(&record.payload)?.event_type,
        };
        let on_topic = || self.handlers.iter().filter(|(on, _)| on.topic == partition.topic);
        if let Some((_, handler)) = on_topic().find(|(on, _)| on.event_type == event_type) {
            return Ok(Some(handler));
        }
        on_topic().try_for_each(|(on, _)| check_version(event_type, on.event_type))?;
        Ok(None)
    }
}

pub(crate) fn one_by_one<S: Sync + 'static, E: Event>(
    consumer: &str,
    handler: impl for<'a> Handler<'a, S, E>,
) -> Prepare<S> {
    after_decoding::<S, E, _>((consumer.to_owned(), handler), |named, tx, state, events| {
        Box::pin(async move {
            let (consumer, handler) = &*named;
            for event in events {
                let ids = DerivedIds::new(consumer, &event);
                ids.scope(for_event::<E, _>(event.cause(), handler.call(tx, state, event))).await?;
            }
            Ok(())
        })
    })
}

pub(crate) fn in_sets<S: Sync + 'static, E: Event>(
    handler: impl for<'a> BatchHandler<'a, S, E>,
) -> Prepare<S> {
    after_decoding::<S, E, _>(handler, |handler, tx, state, events| {
        Box::pin(async move {
            let cause = match events.as_slice() {
                [] => return Ok(()),
                [event] => event.cause(),
                _ => Cause::default(),
            };
            cause.scope(E::TYPE, handler.call(tx, state, &events)).await
        })
    })
}

/// Gives the events that are new to a handler.
type CallHandler<S, E, H> =
    for<'a> fn(Arc<H>, &'a mut Tx, &'a S, Vec<Envelope<E>>) -> BoxFuture<'a, Result<()>>;

fn after_decoding<S: Sync + 'static, E: Event, H: Send + Sync + 'static>(
    handler: H,
    call: CallHandler<S, E, H>,
) -> Prepare<S> {
    let handler = Arc::new(handler);
    Arc::new(move |_, records| {
        let handler = handler.clone();
        Box::pin(async move {
            let events = decode::<E>(records)?;
            let apply: Apply<S> =
                Box::new(move |tx, state, is_new| call(handler, tx, state, only(is_new, events)));
            Ok(apply)
        })
    })
}

pub(crate) fn after_fetching<S: Sync + 'static, E: Event, T: Send + 'static>(
    consumer: &str,
    fetch: impl for<'a> Fetch<'a, S, E, T>,
    handler: impl for<'a> FetchedHandler<'a, S, E, T>,
) -> Prepare<S> {
    let (consumer, fetch, handler) = (Arc::<str>::from(consumer), Arc::new(fetch), Arc::new(handler));
    Arc::new(move |state, records| {
        let (consumer, fetch, handler) = (consumer.clone(), fetch.clone(), handler.clone());
        Box::pin(async move {
            let events = decode::<E>(records)?;
            let fetches: Vec<_> = events
                .iter()
                .map(|event| for_event::<E, _>(event.cause(), fetch.call(state, event)))
                .collect();
            let fetched: Vec<T> = stream::iter(fetches).buffered(FETCHES_AT_ONCE).try_collect().await?;
            let apply: Apply<S> = Box::new(|tx, state, is_new| {
                Box::pin(async move {
                    for (event, fetched) in only(is_new, events.into_iter().zip(fetched)) {
                        let ids = DerivedIds::new(&consumer, &event);
                        ids.scope(for_event::<E, _>(event.cause(), handler.call(tx, state, event, fetched)))
                            .await?;
                    }
                    Ok(())
                })
            });
            Ok(apply)
        })
    })
}

/// Runs `work` under the event's [`Cause`], and adds the event's id to any error.
async fn for_event<E: Event, T>(cause: Cause, work: BoxFuture<'_, Result<T>>) -> Result<T> {
    let event_id = cause.causation_id.clone();
    cause.scope(E::TYPE, work).await.map_err(|error| EventError { event_id, error }.into())
}

fn decode<E: Event>(records: &[Record]) -> Result<Vec<Envelope<E>>, Undecodable> {
    records.iter().map(|record| Ok(serde_json::from_slice(&record.payload)?)).collect()
}

fn only<T>(is_new: &[bool], items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().zip(is_new).filter_map(|(item, is_new)| is_new.then_some(item)).collect()
}
