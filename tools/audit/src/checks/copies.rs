//! What a service has copied from another is what that one holds now.

use super::{Check, Rule, Side};

pub const COPIES: Check = Check {
    name: "copies",
    claim: "The catalogue and notifications' users match their sources",
    rules: &[
        Rule::Agree {
            on: "track",
            sides: [
                Side::new("musician", "musician", "tracks"),
                Side::new("the catalogue", "monolith", "tracks"),
            ],
        },
        // The artists' source is the side that owns their slice. This rule is for musician, and the next for the monolith.
        Rule::Agree {
            on: "artist",
            sides: [
                Side::new("musician", "musician", "artists"),
                Side::new("the catalogue", "monolith", "catalogue-artists"),
            ],
        },
        Rule::None { of: "artist", service: "monolith", query: "stale-artists" },
        Rule::Agree {
            on: "user",
            sides: [
                Side::new("the accounts", "monolith", "users"),
                Side::new("notifications", "notifications", "users"),
            ],
        },
    ],
};
