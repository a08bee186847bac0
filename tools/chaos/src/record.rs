//! One client's record of its actions, and how that is compared with what the system shows.

use std::collections::{HashMap, HashSet};

/// One client's actions on one list, such as a listener's plays. Each has a name by which the list shows it.
#[derive(Default)]
pub struct Record {
    /// Oldest first. A client sends the next only after the answer to this one.
    acknowledged: Vec<String>,
    /// Actions whose outcome the client never learned. Each may take effect at any time, or never.
    unknown: HashSet<String>,
}

impl Record {
    pub fn acknowledge(&mut self, name: &str) {
        self.acknowledged.push(name.to_owned());
    }

    pub fn mark_unknown(&mut self, name: &str) {
        self.unknown.insert(name.to_owned());
    }

    /// The violations in `shown`, which is oldest first: an action that is lost, doubled, invented or overtaken.
    pub fn compare(&self, what: &str, shown: &[String]) -> Vec<String> {
        let positions: HashMap<&String, usize> = self.acknowledged.iter().zip(0..).collect();
        let (mut violations, mut seen, mut last) = (Vec::new(), HashSet::new(), None);
        for name in shown {
            let position = positions.get(name).copied();
            match (seen.insert(name), position, last) {
                (false, ..) => violations.push(format!("{what} {name} took effect twice")),
                (_, None, _) if self.unknown.contains(name) => {}
                (_, None, _) => violations.push(format!("{what} {name} was never asked for")),
                (_, Some(position), Some(last)) if position < last => {
                    violations.push(format!("{what} {name} was overtaken by {}", self.acknowledged[last]));
                }
                _ => {}
            }
            last = position.or(last);
        }
        let lost = self.acknowledged.iter().filter(|name| !seen.contains(name));
        violations.extend(lost.map(|name| format!("{what} {name} was acknowledged, and is lost")));
        violations
    }

    /// The record without the actions that later ones have undone, such as a show that was then deleted.
    pub(crate) fn without(&self, undone: &[String]) -> Self {
        let acknowledged = self.acknowledged.iter().filter(|name| !undone.contains(name)).cloned().collect();
        Self { acknowledged, unknown: self.unknown.clone() }
    }

    /// How many actions were acknowledged, and how many are unknown.
    pub(crate) fn totals(&self) -> (usize, usize) {
        (self.acknowledged.len(), self.unknown.len())
    }
}

/// The violations in `shown`, which must hold each of `due` once, in any order.
pub fn once_each(what: &str, mut due: Vec<String>, mut shown: Vec<String>) -> Vec<String> {
    due.sort();
    shown.sort();
    Record { acknowledged: due, ..Record::default() }.compare(what, &shown)
}
