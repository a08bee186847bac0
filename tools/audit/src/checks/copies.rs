//! What a service has copied from another is what that one holds now.

use super::{Check, Rule, Side};

pub const COPIES: Check = Check {
    name: "copies",
    claim: "The catalogue and notifications' users match their sources",
    rules: &[
        Rule::Agree {
            on: "track",
            left: Side::new("musician", "musician", "tracks"),
            right: Side::new("the catalogue", "monolith", "tracks"),
        },
        // The artists' source is the side that owns their slice. This rule is for musician, and the next for the monolith.
        Rule::Agree {
            on: "artist",
            left: Side::new("musician", "musician", "artists"),
            right: Side::new("the catalogue", "monolith", "catalogue-artists"),
        },
        Rule::None { of: "artist", service: "monolith", query: "stale-artists" },
        Rule::Agree {
            on: "user",
            left: Side::new("the accounts", "monolith", "users"),
            right: Side::new("notifications", "notifications", "users"),
        },
    ],
};
