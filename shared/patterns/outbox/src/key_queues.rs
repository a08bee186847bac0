//! Holds a key's later events back until Kafka has acknowledged its first.
//!
//! A broker orders a producer's records by their sequence numbers, but only once it has stored one of them. Until
//! then it accepts any number, so a key's second event can be stored although its first was refused. One
//! acknowledgement shows that the key's partition is past that point, and the rest can then be sent together.
//!
//! The producer's limit of one request in flight does not prevent this: librdkafka builds the next request early,
//! and can still send it while the partition changes its leader.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

/// A queue for each key, by its hash, that has unacknowledged events.
pub(crate) struct KeyQueues<T>(HashMap<u64, Queue<T>>);

struct Queue<T> {
    unacknowledged: usize,
    /// The events that wait for the first one's acknowledgement. `None` once that has come.
    held: Option<Vec<T>>,
}

impl<T> KeyQueues<T> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the event if it may be sent now, and otherwise keeps it.
    pub fn admit(&mut self, key: u64, event: T) -> Option<T> {
        let queue = self.0.entry(key).or_insert(Queue { unacknowledged: 0, held: Some(Vec::new()) });
        queue.unacknowledged += 1;
        match &mut queue.held {
            Some(held) if queue.unacknowledged > 1 => held.push(event),
            _ => return Some(event),
        }
        None
    }

    /// Notes that one of the key's events was acknowledged, and returns those that waited for that.
    pub fn acknowledge(&mut self, key: u64) -> Vec<T> {
        let Entry::Occupied(mut queue) = self.0.entry(key) else { return Vec::new() };
        let held = queue.get_mut().held.take().unwrap_or_default();
        queue.get_mut().unacknowledged -= 1;
        if queue.get().unacknowledged == 0 {
            queue.remove();
        }
        held
    }
}
