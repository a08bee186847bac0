//! Three consumers read every play: the history, the statistics and the royalties. Each must count it once.

use super::{Check, Rule, Side};

/// The other two keep only totals, so the history is summed in the same way: by track, by artist and by payee.
pub const PLAYS: Check = Check {
    name: "plays",
    claim: "History, statistics and royalties count the same plays",
    rules: &[
        Rule::Agree {
            on: "track",
            sides: [
                Side::new("the history", "monolith", "plays-by-track"),
                Side::new("the statistics", "musician", "plays-by-track"),
            ],
        },
        Rule::Agree {
            on: "artist",
            sides: [
                Side::new("the history", "monolith", "plays-by-artist"),
                Side::new("the daily statistics", "musician", "plays-by-artist"),
            ],
        },
        Rule::Agree {
            on: "payee",
            sides: [
                Side::new("the history", "monolith", "plays-by-payee"),
                Side::new("the royalties", "payments", "plays-by-payee"),
            ],
        },
    ],
};
