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

#[derive(Clone, Copy, PartialEq)]
pub enum Card {
    Works,
    Declined,
    /// Charges, and answers too late.
    Stalls,
    /// Charges, and closes the connection.
    DropsConnection,
    /// Charges, and answers 500 to this call and to every repeat.
    FailsAfterCharge,
    /// Answers the same 500, and charges nothing. Only a search tells the two apart.
    FailsBeforeCharge,
}

impl Card {
    pub fn named(payment_method: &str) -> Option<Self> {
        Some(match payment_method {
            "pm_card_visa" => Self::Works,
            "pm_card_chargeDeclined" => Self::Declined,
            "pm_card_stalls" => Self::Stalls,
            "pm_card_dropsConnection" => Self::DropsConnection,
            "pm_card_failsAfterCharge" => Self::FailsAfterCharge,
            "pm_card_failsBeforeCharge" => Self::FailsBeforeCharge,
            _ => return None,
        })
    }

    /// Sends the first reply, which is already committed, or loses it. A repeat gets it without trouble.
    pub async fn deliver(self, reply: Reply) -> Response {
        match self {
            Self::Stalls => sleep(STALL).await,
            Self::DropsConnection => {
                // The server closes the connection when a body fails.
                let broken = stream::iter([Err::<Bytes, _>(io::Error::other("dropped on purpose"))]);
                return Body::from_stream(broken).into_response();
            }
            _ => {}
        }
        reply.into_response()
    }
}
