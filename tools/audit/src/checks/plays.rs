//! Three consumers read every play: the history, the statistics and the royalties. Each must count it once.

use super::{Check, Rule, Side};

/// The other two keep only totals, so the history is summed in the same way: by track, by artist and by payee.
pub const PLAYS: Check = Check {
    name: "plays",
    claim: "History, statistics and royalties count the same plays",
    rules: &[
        Rule::Agree {
            on: "track",
            left: Side::new("the history", "monolith", "plays-by-track"),
            right: Side::new("the statistics", "musician", "plays-by-track"),
        },
        Rule::Agree {
            on: "artist",
            left: Side::new("the history", "monolith", "plays-by-artist"),
            right: Side::new("the daily statistics", "musician", "plays-by-artist"),
        },
        Rule::Agree {
            on: "payee",
            left: Side::new("the history", "monolith", "plays-by-payee"),
            right: Side::new("the royalties", "payments", "plays-by-payee"),
        },
    ],
};
