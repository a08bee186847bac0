//! Money is neither made nor lost.

use super::{Check, Rule, Side};

pub const BOOKS: Check = Check {
    name: "books",
    claim: "Every movement sums to zero, and every wallet adds up",
    rules: &[
        Rule::None { of: "movement", service: "payments", query: "unbalanced-movements" },
        Rule::None { of: "wallet", service: "payments", query: "broken-wallets" },
        Rule::Agree {
            on: "charge",
            left: Side::new("the charges", "payments", "charges"),
            right: Side::new("the wallets", "payments", "wallet-charges"),
        },
        Rule::Agree { on: "top-up", left: Side::new("the top-ups", "payments", "top-ups"), right: CREDITS },
    ],
};

const CREDITS: Side = Side::new("the wallets", "payments", "wallet-top-ups");

pub const CARDS: Check = Check {
    name: "cards",
    claim: "The wallets got what the card provider took",
    rules: &[Rule::Agree {
        on: "top-up",
        left: CREDITS,
        right: Side::new("the provider's payments", "card-sandbox", "payments"),
    }],
};
