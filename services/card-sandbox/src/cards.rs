//! The test cards. Each shows one thing that a real provider does to its callers.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use futures::stream;
use idempotency::Reply;
use tokio::time::sleep;

/// Longer than any caller should wait.
const STALL: Duration = Duration::from_secs(30);
/// How long the sandbox takes over what it does later. A real provider may take hours.
pub const LATER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Card {
    /// The status that the payment starts with. `None` makes no payment.
    pub status: Option<&'static str>,
    /// Whether the sandbox charges the payment later by itself, unless it is cancelled first.
    pub is_charged_later: bool,
    pub answer: Answer,
    pub search: Search,
}

/// What a charge is answered with.
#[derive(Clone, Copy)]
pub enum Answer {
    Payment,
    /// The payment, but only after the caller has timed out.
    Stall,
    /// A closed connection.
    Drop,
    Decline {
        message: Option<&'static str>,
    },
    /// A 500, to this call and to every repeat. Only a look-up tells what happened.
    Failure,
    /// The same 500, with a header which tells the caller that a repeat is useless.
    FinalFailure,
}

/// What a search for the payment gives.
#[derive(Clone, Copy)]
pub enum Search {
    Current,
    /// Nothing at first.
    Late,
    /// The status from before the charge.
    Stale,
    /// A refusal, as for an account that has no search.
    Refused,
}

impl Card {
    pub fn named(payment_method: &str) -> Option<Self> {
        let works = Self {
            status: Some("succeeded"),
            is_charged_later: false,
            answer: Answer::Payment,
            search: Search::Current,
        };
        let unpaid = Self { status: Some("requires_payment_method"), ..works };
        let fails = Self { answer: Answer::FinalFailure, ..works };
        Some(match payment_method.strip_prefix("pm_card_")? {
            "visa" => works,
            "chargeDeclined" => {
                Self { answer: Answer::Decline { message: Some("The card was declined.") }, ..unpaid }
            }
            "declinedWithNoMessage" => Self { answer: Answer::Decline { message: None }, ..unpaid },
            "stalls" => Self { answer: Answer::Stall, ..works },
            "dropsConnection" => Self { answer: Answer::Drop, ..works },
            "failsAfterCharge" => Self { answer: Answer::Failure, ..works },
            "failsBeforeCharge" => Self { answer: Answer::Failure, status: None, ..works },
            "rollsForward" => Self { status: unpaid.status, is_charged_later: true, ..fails },
            "leftUnconfirmed" => Self { status: Some("requires_confirmation"), ..fails },
            "leftRequiringAction" => Self { status: Some("requires_action"), ..fails },
            "leftProcessing" => Self { status: Some("processing"), is_charged_later: true, ..fails },
            "searchLate" => Self { search: Search::Late, ..fails },
            "searchStale" => Self { search: Search::Stale, ..fails },
            "searchRefused" => Self { search: Search::Refused, ..fails },
            _ => return None,
        })
    }

    /// Sends the reply to a charge that has been committed, or loses it as the card says. A repeat gets the stored
    /// reply.
    pub async fn deliver(self, reply: Reply) -> Response {
        match self.answer {
            Answer::Stall => sleep(STALL).await,
            Answer::Drop => {
                // The server closes the connection when a body fails.
                let broken = stream::iter([Err::<Bytes, _>(io::Error::other("dropped on purpose"))]);
                return Body::from_stream(broken).into_response();
            }
            Answer::FinalFailure => return ([("stripe-should-retry", "false")], reply).into_response(),
            _ => {}
        }
        reply.into_response()
    }
}
