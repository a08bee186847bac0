//! Gives each event its id.

use std::cell::RefCell;
use std::collections::HashMap;

use uuid::Uuid;

use crate::{Envelope, Event};

tokio::task_local! {
    static CURRENT: DerivedIds;
}

/// Makes the ids of a handler's events from the event that it handles, so that the same cause gives the same ids.
///
/// Say a consumer's database is restored, and it handles an order for the second time. Its "payment taken" then has
/// the id that it had before, and every inbox downstream drops it as a repeat.
#[derive(Debug)]
pub struct DerivedIds {
    cause: String,
    /// How many events of each type and key have been made so far.
    counts: RefCell<HashMap<String, u32>>,
}

impl DerivedIds {
    /// For the events that `consumer` publishes in answer to `cause`.
    pub fn new<T>(consumer: &str, cause: &Envelope<T>) -> Self {
        Self { cause: [consumer, &cause.source, &cause.id].join("\0"), counts: RefCell::default() }
    }

    /// Runs `work`, which must publish all of the consumer's events for this cause. A second scope for the same cause
    /// would give out the same ids again, and its events would be dropped as repeats.
    pub async fn scope<F: Future>(self, work: F) -> F::Output {
        CURRENT.scope(self, work).await
    }

    /// Events are counted for each type and key, so the ids do not depend on the order of the keys in the handler.
    fn next(&self, event_type: &str, key: &str) -> Uuid {
        let name = [&self.cause, event_type, key].join("\0");
        let count =
            *self.counts.borrow_mut().entry(name.clone()).and_modify(|count| *count += 1).or_default();
        Uuid::new_v5(&Uuid::NAMESPACE_OID, format!("{name}\0{count}").as_bytes())
    }
}

/// The id is random only if neither the event nor a [`DerivedIds::scope`] around it gives it one.
pub(crate) fn next<E: Event>(key: &str) -> Uuid {
    if E::ONCE_PER_KEY {
        return Uuid::new_v5(&Uuid::NAMESPACE_OID, [E::TYPE, key].join("\0").as_bytes());
    }
    CURRENT.try_with(|ids| ids.next(E::TYPE, key)).unwrap_or_else(|_| Uuid::now_v7())
}
