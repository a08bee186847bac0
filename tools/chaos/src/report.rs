//! What a run prints.

use std::fmt::{self, Display, Formatter};

use crate::recovery::Recovery;

/// How many violations are printed. One lost event can cause a thousand.
const SHOWN: usize = 30;

#[derive(Default)]
pub struct Report {
    pub acknowledged: usize,
    pub violations: Vec<String>,
    pub(crate) seed: u64,
    /// Actions whose last attempt was refused while an earlier one might still succeed. Each counts once or not at all.
    pub(crate) unknown: usize,
    pub(crate) rounds: Vec<Round>,
}

/// Faults that were made at the same time, and what followed.
pub struct Round {
    pub faults: Vec<String>,
    pub recovery: Recovery,
}

impl Report {
    pub fn faults(&self) -> usize {
        self.rounds.iter().map(|round| round.faults.len()).sum()
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "Seed              {}", self.seed)?;
        writeln!(f, "Actions           {} acknowledged, {} unknown", self.acknowledged, self.unknown)?;
        writeln!(f, "Faults            {} in {} rounds", self.faults(), self.rounds.len())?;
        for (label, faults) in [("Longest recovery", 1), ("  from two faults", 2)] {
            let rounds = self.rounds.iter().filter(|round| round.faults.len() == faults);
            if let Some(longest) = rounds.max_by_key(|round| round.recovery.took) {
                writeln!(f, "{label:17} {longest}")?;
            }
        }
        write!(f, "Violations        {}", self.violations.len())?;
        self.violations.iter().take(SHOWN).try_for_each(|violation| write!(f, "\n  {violation}"))
    }
}

impl Display for Round {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} after {}", self.recovery, self.faults.join(" + "))
    }
}

impl Display for Recovery {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{:.1} s (last: {})", self.took.as_secs_f64(), self.last)
    }
}
