//! Holds a key's later events back until Kafka has acknowledged its first.
//!
//! A broker keeps a producer's records in order by their sequence numbers, but only once it has taken one of
//! them. Until then it takes any number, so a second request can succeed where the first has failed. One
//! acknowledgement shows that the key's partition is past that point, and the rest can follow all at once.
//!
//! The producer has one request in flight, but librdkafka builds the next one early, and can still send it while
//! the partition changes its leader. This file keeps each key's order then. `check_stored` keeps the refused events.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

/// The keys, by their hash, that have events unacknowledged.
pub(crate) struct Lanes<T>(HashMap<u64, Lane<T>>);

struct Lane<T> {
    unacknowledged: usize,
    /// `None` once the lane is open.
    held: Option<Vec<T>>,
}

impl<T> Lanes<T> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Counts an event in. If it has to wait, returns the queue for it to join.
    pub fn enter(&mut self, key: u64) -> Option<&mut Vec<T>> {
        let lane = self.0.entry(key).or_insert(Lane { unacknowledged: 0, held: Some(Vec::new()) });
        lane.unacknowledged += 1;
        lane.held.as_mut().filter(|_| lane.unacknowledged > 1)
    }

    /// Counts an acknowledged event out, and returns those that waited for it.
    pub fn leave(&mut self, key: u64) -> Vec<T> {
        let Entry::Occupied(mut lane) = self.0.entry(key) else { return Vec::new() };
        let held = lane.get_mut().held.take().unwrap_or_default();
        lane.get_mut().unacknowledged -= 1;
        if lane.get().unacknowledged == 0 {
            lane.remove();
        }
        held
    }
}
