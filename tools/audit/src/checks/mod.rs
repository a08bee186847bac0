//! What must hold in a system at rest. A rule names a service and a query in that service's `audit.rs`.

mod copies;
mod leftovers;
mod money;
mod plays;
mod sales;

use super::rules::{Rule, Side};

pub struct Check {
    pub name: &'static str,
    pub claim: &'static str,
    pub rules: &'static [Rule],
}

pub const CHECKS: &[Check] = &[
    EVENTS,
    money::BOOKS,
    money::CARDS,
    sales::ORDERS,
    sales::SUBSCRIPTIONS,
    sales::NOTIFICATIONS,
    plays::PLAYS,
    copies::COPIES,
    SLICES,
    leftovers::LEFTOVERS,
];

const EVENTS: Check = Check {
    name: "events",
    claim: "Every event has reached each of its consumers",
    rules: &[Rule::EventsArrived],
};

const SLICES: Check =
    Check { name: "slices", claim: "Both copies of each slice match", rules: &[Rule::SlicesMatch] };
