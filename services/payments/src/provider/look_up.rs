//! Finds out whether a card was charged when repeating the charge cannot tell, because the provider has stored a
//! 500 under the key or has forgotten the key. Nothing here charges a card.

use chrono::TimeDelta;
use reqwest::RequestBuilder;
use tracing::warn;

use super::reply::{Body, Intent, Page};
use super::{Answer, Provider};
use crate::top_ups::TopUp;

/// How far the provider's clock may be behind ours.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(10);
/// The most that the provider allows.
const PAGE_SIZE: &str = "100";

/// Why we do not know whether a payment exists.
enum Unread {
    Outage,
    Refused,
}

impl Provider {
    /// Finds the payment, and cancels it unless it has ended. Returns `None` if the provider shows no such payment.
    pub async fn look_up(&self, top_up: &TopUp) -> Option<Answer> {
        let found = match self.search(top_up).await {
            // Stripe offers no search to merchants in India.
            Err(Unread::Refused) => self.find_in_list(top_up).await,
            found => found,
        };
        Some(match found.transpose()? {
            Ok(intent) => self.end(&intent).await.unwrap_or(Answer::LookUp),
            Err(Unread::Outage) => Answer::Unknown,
            Err(Unread::Refused) => Answer::LookUp,
        })
    }

    /// An open payment may be charged later, or stay open for ever. Cancelling it rules out both.
    async fn end(&self, intent: &Intent) -> Option<Answer> {
        if let Some(outcome) = intent.outcome() {
            return Some(outcome);
        }
        let url = format!("{}/{}", self.intents_url, intent.id);
        // A cancel is safe to repeat, so it has no idempotency key. With one, a refusal would be replayed for a day.
        let cancel = self.http.post(format!("{url}/cancel")).form(&[("cancellation_reason", "abandoned")]);
        match self.outcome(cancel).await {
            // The payment is being processed, or it has ended and the search result was stale.
            None => self.outcome(self.http.get(url)).await,
            outcome => outcome,
        }
    }

    async fn outcome(&self, request: RequestBuilder) -> Option<Answer> {
        let Body::Intent(intent) = self.send(request).await?.body? else { return None };
        intent.outcome()
    }

    async fn search(&self, top_up: &TopUp) -> Result<Option<Intent>, Unread> {
        let query = [("query", format!("metadata['top_up']:'{}'", top_up.id))];
        let request = self.http.get(format!("{}/search", self.intents_url)).query(&query);
        Ok(self.page(request).await?.data.into_iter().next())
    }

    /// Reads every payment that was made since the top-up, newest first.
    async fn find_in_list(&self, top_up: &TopUp) -> Result<Option<Intent>, Unread> {
        let (id, since) = (top_up.id.to_string(), (top_up.created_at - CLOCK_SKEW).timestamp().to_string());
        let mut last: Option<String> = None;
        loop {
            let query = [
                ("created[gte]", Some(&*since)),
                ("limit", Some(PAGE_SIZE)),
                ("starting_after", last.as_deref()),
            ];
            let Page { data, has_more } = self.page(self.http.get(&self.intents_url).query(&query)).await?;
            last = data.last().map(|intent| intent.id.clone());
            let found = data.into_iter().find(|intent| intent.metadata.get("top_up") == Some(&id));
            if found.is_some() || !has_more {
                return Ok(found);
            }
        }
    }

    async fn page(&self, request: RequestBuilder) -> Result<Page, Unread> {
        let reply = self.send(request).await.ok_or(Unread::Outage)?;
        let why = match reply.body {
            Some(Body::Page(page)) => return Ok(page),
            Some(Body::Failed { error }) => error.message,
            _ => None,
        };
        warn!(status = %reply.status, why, "the card provider refused to look for a payment");
        Err(Unread::Refused)
    }
}
