//! Counts a closed breaker's recent calls, and decides whether too many of them failed.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::Settings;

/// A rate needs the successes too. They are counted in this many buckets, so memory does not grow with traffic.
const BUCKETS: u32 = 10;

/// The calls that ended within [`Settings::window`], oldest first.
#[derive(Debug, Default)]
pub struct Window(VecDeque<Bucket>);

#[derive(Debug)]
struct Bucket {
    since: Instant,
    calls: usize,
    failures: usize,
}

impl Window {
    pub fn record(&mut self, failed: bool, settings: &Settings) {
        let bucket_length = match settings.failure_rate {
            Some(_) => settings.window / BUCKETS,
            // A count needs only the failures. They are few, so each gets a bucket with its exact time.
            None if failed => Duration::ZERO,
            None => return,
        };
        let now = Instant::now();
        self.0.retain(|bucket| now - bucket.since < settings.window);
        match self.0.back_mut() {
            Some(newest) if now - newest.since < bucket_length => {
                newest.calls += 1;
                newest.failures += usize::from(failed);
            }
            _ => self.0.push_back(Bucket { since: now, calls: 1, failures: failed.into() }),
        }
    }

    pub fn has_too_many_failures(&self, settings: &Settings) -> bool {
        let calls: usize = self.0.iter().map(|bucket| bucket.calls).sum();
        let failures: usize = self.0.iter().map(|bucket| bucket.failures).sum();
        match settings.failure_rate {
            Some(rate) => calls >= rate.min_calls && failures * 100 >= calls * usize::from(rate.percent),
            None => failures >= settings.failures,
        }
    }
}
