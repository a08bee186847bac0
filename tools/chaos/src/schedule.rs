//! Turns a seed into rounds of faults. They are drawn from a shuffled deck, so every kind comes up before any repeats.

use std::time::Duration;

use contracts::topics;
use fastrand::Rng;

use crate::faults::{Fault, Kind, LinkFault, Target};

const SLICES: [&str; 2] = ["podcasts", "musician"];
const LINK_FAULTS: [LinkFault; 6] = {
    use LinkFault::*;
    [Cut, Delay, Stall, HalfClose, DropReplies, DropReplies]
};

/// In milliseconds. Most faults are short, so that a run holds many.
const SHORT: std::ops::Range<u64> = 500..3000;
/// Long enough for a relay's lock, a consumer's session or a broker's session to expire, so that another takes over.
const LONG: std::ops::Range<u64> = 6500..9000;

pub struct Schedule<'a> {
    rng: Rng,
    has_followers: bool,
    target: &'a Target,
    deck: Vec<Fault<'a>>,
}

impl<'a> Schedule<'a> {
    pub fn new(seed: u64, has_followers: bool, target: &'a Target) -> Self {
        Self { rng: Rng::with_seed(seed), has_followers, target, deck: Vec::new() }
    }

    /// One fault, or two that break different things.
    pub fn next_round(&mut self) -> Vec<Fault<'a>> {
        if self.deck.is_empty() {
            self.shuffle();
        }
        let mut round = Vec::from_iter(self.deck.pop());
        let wants_two = self.rng.u8(..3) > 0;
        let second = self.deck.pop_if(|next| wants_two && resource(next) != resource(&round[0]));
        round.extend(second);
        round
    }

    fn shuffle(&mut self) {
        let Target { network, groups, .. } = self.target;
        let mut kinds = vec![Kind::DropSlot];
        kinds.extend(SLICES.map(Kind::MoveSlice));
        for server in ["postgres", "kafka"] {
            kinds.extend([Kind::Kill(server.into()), Kind::Freeze(server.into())]);
        }
        kinds.extend([(); 4].map(|()| Kind::Kill(self.process())));
        kinds.extend([(); 3].map(|()| Kind::Freeze(self.process())));
        for fault in LINK_FAULTS {
            kinds.push(Kind::Network(self.pick(&network.paths), fault));
        }
        let group = self.pick(groups);
        let topic = *self.pick(&group.topics);
        kinds.push(Kind::Redeliver(group, topic));
        if self.has_followers {
            kinds.extend([topics::PLAYS, *self.pick(&topics::ALL)].map(Kind::KillLeader));
        }

        self.rng.shuffle(&mut kinds);
        for kind in kinds {
            let is_long = matches!(kind, Kind::KillLeader(_)) || self.rng.u8(..5) == 0;
            let lasts = Duration::from_millis(self.rng.u64(if is_long { LONG } else { SHORT }));
            self.deck.push(Fault { kind, lasts });
        }
    }

    /// The gateway, one replica of a service, or all of its replicas.
    fn process(&mut self) -> String {
        let name = *self.pick(&Vec::from_iter(system::programs()));
        let has_replicas = system::find(name).is_some_and(|service| !service.outside);
        let replica = if has_replicas { *self.pick(&["", ".1", ".2"]) } else { "" };
        format!("{name}{replica}")
    }

    fn pick<'c, T>(&mut self, choices: &'c [T]) -> &'c T {
        &choices[self.rng.usize(..choices.len())]
    }
}

/// What a fault breaks. A round has one fault for each at most: else the end of one, such as a restart, could
/// cut the other short.
fn resource(fault: &Fault) -> &'static str {
    match fault.kind {
        Kind::Kill(_) | Kind::Freeze(_) | Kind::KillLeader(_) | Kind::Redeliver(..) => "processes",
        Kind::Network(..) => "network",
        Kind::DropSlot => "slot",
        Kind::MoveSlice(_) => "slices",
    }
}
