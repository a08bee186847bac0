//! The card provider, which speaks Stripe's PaymentIntents API. This file charges a card.

mod look_up;
mod reply;

use std::time::Duration;

use breaker::{Breaker, State};
use reqwest::{Client, RequestBuilder, redirect};
use runtime::Service;
use settings::{HttpUrl, Token};
use tracing::warn;

use self::reply::Reply;
use crate::top_ups::TopUp;

/// Shorter than the gateway's timeout, so that the client hears "not known yet" from us and not 504.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than servers keep an idle connection open, so that we never write to one that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// Pinned, so that a change in the account's settings cannot change the replies.
const API_VERSION: &str = "2024-06-20";
const NAME: &str = "card-provider";

/// What the provider's reply means for a top-up.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The card was charged. Holds the provider's id for the payment.
    Paid(String),
    /// The card was not charged, and never will be. Holds the reason, for the user.
    Declined(String),
    /// The card may have been charged. Repeat the charge under the same key to find out.
    Unknown,
    /// The card may have been charged, and a repeat would get the same stored error. Search for the payment.
    LookUp,
}

#[derive(Clone)]
pub(crate) struct Provider {
    http: Client,
    intents_url: String,
    key: Token,
    breaker: Breaker,
}

impl Provider {
    pub fn new(service: &mut Service, HttpUrl(url): HttpUrl, key: Token) -> anyhow::Result<Self> {
        let mut http = Client::builder().timeout(TIMEOUT).pool_idle_timeout(IDLE_TIMEOUT);
        if url.scheme() == "http" {
            // Plain HTTP means the local card sandbox, which needs neither the system's proxy nor its certificates.
            http = http.no_proxy().tls_certs_only([]);
        }
        let breaker = Breaker::new(NAME, breaker::Settings::default());
        let watched = breaker.clone();
        service.breakers(move || vec![(NAME.to_owned(), watched.state())]);
        Ok(Self {
            http: http.redirect(redirect::Policy::none()).build()?,
            intents_url: format!("{}/v1/payment_intents", url.as_str().trim_end_matches('/')),
            key,
            breaker,
        })
    }

    pub fn is_down(&self) -> bool {
        self.breaker.state() == State::Open
    }

    /// Charges the card. The top-up's id is the idempotency key, so a repeat only fetches the first result.
    pub async fn charge(&self, top_up: &TopUp) -> Answer {
        let id = top_up.id.to_string();
        let request = self.http.post(&self.intents_url).header("idempotency-key", &id).form(&[
            ("amount", top_up.amount.to_string().as_str()),
            ("currency", &top_up.currency.to_lowercase()),
            ("payment_method", &top_up.payment_method),
            ("payment_method_types[]", "card"),
            ("confirm", "true"),
            ("error_on_requires_action", "true"),
            ("metadata[top_up]", &id),
        ]);
        self.send(request).await.map_or(Answer::Unknown, Reply::answer)
    }

    async fn send(&self, request: RequestBuilder) -> Option<Reply> {
        let exchange = async {
            let response =
                request.bearer_auth(self.key.reveal()).header("stripe-version", API_VERSION).send().await?;
            let says = |name: &str, value: &str| response.headers().get(name).is_some_and(|is| is == value);
            let is_final = says("stripe-should-retry", "false")
                || (says("idempotent-replayed", "true") && !says("stripe-should-retry", "true"));
            let status = response.status();
            Ok(Reply { status, is_final, body: serde_json::from_slice(&response.bytes().await?).ok() })
        };
        let failure = match self.breaker.call(exchange, is_outage).await {
            Ok(Ok(reply)) if reply.is_about_the_payment() => return Some(reply),
            Ok(Ok(reply)) => format!("it answered {}", reply.status),
            Ok(Err(error)) => format!("{:#}", anyhow::Error::new(error)),
            Err(refused) => refused.to_string(),
        };
        warn!("no answer from the card provider: {failure}");
        None
    }
}

/// A decline, or a 500 that is replayed under its key, shows a working provider. Neither counts against the breaker.
fn is_outage(reply: &reqwest::Result<Reply>) -> bool {
    reply.as_ref().map_or(true, |reply| reply.status.is_server_error() && !reply.is_final)
}
