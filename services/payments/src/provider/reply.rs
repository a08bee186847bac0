//! The provider's replies, and what each means for a top-up.

use std::collections::HashMap;

use reqwest::StatusCode;
use serde::Deserialize;

use super::Answer;

pub struct Reply {
    pub status: StatusCode,
    /// Whether a repeat would get this reply again.
    pub is_final: bool,
    pub body: Option<Body>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Body {
    Intent(Intent),
    Page(Page),
    Failed { error: Failure },
}

/// The provider's record of a payment.
#[derive(Deserialize)]
pub struct Intent {
    pub id: String,
    status: String,
    #[serde(default)]
    pub metadata: HashMap<String, String>,
}

#[derive(Deserialize)]
pub struct Page {
    pub data: Vec<Intent>,
    #[serde(default)]
    pub has_more: bool,
}

#[derive(Deserialize)]
pub struct Failure {
    #[serde(rename = "type")]
    kind: String,
    pub message: Option<String>,
}

impl Reply {
    /// A wrong API key or a rate limit rejects only this call. An earlier call may still have charged the card.
    pub fn is_about_the_payment(&self) -> bool {
        matches!(self.status.as_u16(), 200 | 400 | 402) || (self.status.is_server_error() && self.is_final)
    }

    /// What this means as the reply to a charge.
    pub fn answer(self) -> Answer {
        match self.body {
            _ if self.status.is_server_error() => Answer::LookUp,
            Some(Body::Intent(intent)) => intent.outcome().unwrap_or(Answer::LookUp),
            Some(Body::Failed { error }) => match error.kind.as_str() {
                "card_error" | "invalid_request_error" => {
                    Answer::Declined(error.message.unwrap_or_else(|| "The card was declined.".into()))
                }
                _ => Answer::LookUp,
            },
            _ => Answer::Unknown,
        }
    }
}

impl Intent {
    /// Only two statuses are final. `requires_payment_method` looks like a decline, but after a 500 the provider
    /// may find that the charge reached the card's network, and complete it.
    pub fn outcome(&self) -> Option<Answer> {
        match self.status.as_str() {
            "succeeded" => Some(Answer::Paid(self.id.clone())),
            "canceled" => Some(Answer::Declined("The payment failed, and the card was not charged.".into())),
            _ => None,
        }
    }
}
