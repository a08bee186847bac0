//! From a seed to the faults. They are dealt from a shuffled deck, so that every kind comes up in each deal.

use std::time::Duration;

use contracts::topics;
use fastrand::Rng;

use crate::faults::{Fault, Kind, Target, Trouble};

const REPLICATED: [&str; 7] =
    ["strangler", "monolith", "podcasts", "musician", "payments", "notifications", "console"];
const SINGLE: [&str; 2] = ["gateway", "card-sandbox"];
const SLICES: [&str; 2] = ["podcasts", "musician"];
const TROUBLES: [Trouble; 6] = {
    use Trouble::*;
    [Cut, Delay, Stall, HalfClose, DropReplies, DropReplies]
};

/// In milliseconds. Most faults are short, so that a run holds many.
const SHORT: std::ops::Range<u64> = 500..3000;
/// Outlasts a relay's lock, a consumer's session and a broker's, so that another takes over.
const LONG: std::ops::Range<u64> = 6500..9000;

pub struct Schedule<'a> {
    rng: Rng,
    has_followers: bool,
    target: &'a Target,
    deck: Vec<Fault>,
}

impl<'a> Schedule<'a> {
    pub fn new(seed: u64, has_followers: bool, target: &'a Target) -> Self {
        Self { rng: Rng::with_seed(seed), has_followers, target, deck: Vec::new() }
    }

    /// One fault, or two that do not stand in each other's way.
    pub fn next_round(&mut self) -> Vec<Fault> {
        if self.deck.is_empty() {
            self.shuffle();
        }
        let mut round = Vec::from_iter(self.deck.pop());
        let wants_two = self.rng.u8(..3) > 0;
        let second = self.deck.pop_if(|next| wants_two && handle(next) != handle(&round[0]));
        round.extend(second);
        round
    }

    fn shuffle(&mut self) {
        let Target { network, readers, .. } = self.target;
        let mut kinds = vec![Kind::DropSlot];
        kinds.extend(SLICES.map(Kind::MoveSlice));
        for server in ["postgres", "kafka"] {
            kinds.extend([Kind::Kill(server.into()), Kind::Freeze(server.into())]);
        }
        kinds.extend([(); 4].map(|()| Kind::Kill(self.process())));
        kinds.extend([(); 3].map(|()| Kind::Freeze(self.process())));
        kinds.extend(
            TROUBLES.map(|trouble| Kind::Network { path: self.rng.usize(..network.paths.len()), trouble }),
        );
        let reader = self.rng.usize(..readers.len());
        kinds.push(Kind::Redeliver { reader, topic: self.pick(&readers[reader].topics) });
        if self.has_followers {
            kinds.extend([topics::PLAYS, self.pick(&topics::ALL)].map(|topic| Kind::KillLeader { topic }));
        }

        self.rng.shuffle(&mut kinds);
        for kind in kinds {
            let is_long = matches!(kind, Kind::KillLeader { .. }) || self.rng.u8(..5) == 0;
            let lasts = Duration::from_millis(self.rng.u64(if is_long { LONG } else { SHORT }));
            self.deck.push(Fault { kind, lasts });
        }
    }

    /// One replica of a service, or all of them.
    fn process(&mut self) -> String {
        let name = self.pick(&[&REPLICATED[..], &SINGLE].concat());
        let replica = if SINGLE.contains(&name) { "" } else { self.pick(&["", ".1", ".2"]) };
        format!("{name}{replica}")
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }
}

/// What a fault takes hold of. Two on one handle could mend each other early.
fn handle(fault: &Fault) -> &'static str {
    match fault.kind {
        Kind::Kill(_) | Kind::Freeze(_) | Kind::KillLeader { .. } | Kind::Redeliver { .. } => "processes",
        Kind::Network { .. } => "network",
        Kind::DropSlot => "slot",
        Kind::MoveSlice(_) => "slices",
    }
}
