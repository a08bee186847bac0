//! Round robin over the replicas of one service.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The replicas of one service. `T` is what the caller keeps for each, such as an address and a
/// [`Breaker`](crate::Breaker). Make one with `collect`. Clones share the replicas and the rotation.
#[derive(Debug)]
pub struct Replicas<T> {
    all: Arc<[T]>,
    /// Modulo the number of replicas, this is where the next call starts.
    next: Arc<AtomicUsize>,
}

impl<T> Replicas<T> {
    /// The replicas in the order in which one call should try them: each once, starting one further
    /// along than the previous call did. Go on to the next only after a failure that is safe to resend.
    pub fn in_turn(&self) -> impl Iterator<Item = &T> {
        let first = self.next.fetch_add(1, Ordering::Relaxed).checked_rem(self.all.len()).unwrap_or(0);
        let (before, from_first) = self.all.split_at(first);
        from_first.iter().chain(before)
    }

    /// Makes the next call start at `replica`, which [`in_turn`](Self::in_turn) gave. A caller with no
    /// breakers does this after each reply, and so stays with a healthy replica until that one fails.
    pub fn prefer(&self, replica: &T) {
        if let Some(index) = self.all.iter().position(|each| std::ptr::eq(each, replica)) {
            self.next.store(index, Ordering::Relaxed);
        }
    }
}

impl<T> FromIterator<T> for Replicas<T> {
    fn from_iter<I: IntoIterator<Item = T>>(replicas: I) -> Self {
        Self { all: replicas.into_iter().collect(), next: Arc::default() }
    }
}

/// The replicas in their original order. Reading them this way does not move the rotation.
impl<T> Deref for Replicas<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.all
    }
}

impl<T> Clone for Replicas<T> {
    fn clone(&self) -> Self {
        Self { all: self.all.clone(), next: self.next.clone() }
    }
}
