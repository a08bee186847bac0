//! The positions where a row may yet appear.
//!
//! Transactions commit out of order: row 8 can be visible before row 7. Reading only past the last row read would
//! lose row 7. Reading from the start each time loses nothing, but steps over every deleted row that vacuum has not
//! yet removed. So the relay remembers the gaps between the rows that it has read, and reads those too.

use std::ops::Range;

/// Ranges in rising order, none empty. The last has no end.
pub(crate) struct Unseen(Vec<Range<i64>>);

impl Unseen {
    pub fn everything() -> Self {
        Self(vec![Range { start: i64::MIN, end: i64::MAX }])
    }

    /// Where each range starts, and where it ends.
    pub fn bounds(&self) -> (Vec<i64>, Vec<i64>) {
        self.0.iter().map(|range| (range.start, range.end)).unzip()
    }

    #[cfg(feature = "cdc")]
    pub fn contains(&self, position: i64) -> bool {
        self.find(position).is_some()
    }

    #[cfg(feature = "cdc")]
    pub fn any_below(&self, position: i64) -> bool {
        self.0.first().is_some_and(|first| first.start < position)
    }

    pub fn remove(&mut self, position: i64) {
        let Some(index) = self.find(position) else { return };
        let Range { start, end } = self.0[index];
        let rest = [start..position, position + 1..end];
        self.0.splice(index..=index, rest.into_iter().filter(|range| !range.is_empty()));
    }

    pub fn remove_below(&mut self, position: i64) {
        self.0.retain_mut(|range| {
            range.start = range.start.max(position);
            range.start < range.end
        });
    }

    fn find(&self, position: i64) -> Option<usize> {
        let index = self.0.partition_point(|range| range.end <= position);
        self.0.get(index)?.contains(&position).then_some(index)
    }
}
