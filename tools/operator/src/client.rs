//! A client of the gateway, as the admin or as anyone else.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::RETRY_AFTER;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Over the gateway's longest timeout, so that its explanation arrives first.
const TIMEOUT: Duration = Duration::from_secs(310);
/// How often a request that met a rate limit is sent again.
const RATE_LIMIT_WAITS: usize = 20;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
    token: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SignIn {
    pub email: String,
    pub password: String,
}

/// The error for a reply that is no success.
#[derive(Debug, thiserror::Error)]
#[error("{detail} ({status})")]
pub struct Refusal {
    status: StatusCode,
    detail: String,
}

impl Refusal {
    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        error.downcast_ref::<Self>().map(|refusal| refusal.status)
    }
}

impl Client {
    /// A client with no token.
    pub fn visitor(base: &str) -> Result<Self> {
        // The stack speaks plain HTTP, so this works on a host with no CA certificates too.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build()?;
        Ok(Self { http, base: base.into(), token: None })
    }

    pub async fn sign_in(self, user: &SignIn) -> Result<Self> {
        #[derive(Deserialize)]
        struct Tokens {
            access_token: String,
        }
        let tokens: Tokens = self.post("/auth/login", user).await?;
        Ok(self.with_token(tokens.access_token))
    }

    pub fn with_token(self, token: String) -> Self {
        Self { token: Some(token), ..self }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(self.request(Method::GET, path)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.send(self.request(Method::POST, path).json(body)).await
    }

    /// For any other method, body or header. Pass it to [`Client::send`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.base));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Reads the reply's JSON, with an empty reply as `null` or `()`. A failure becomes a [`Refusal`].
    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let reply =
            within_rate_limit(request).await.with_context(|| format!("no answer from {}", self.base))?;
        let (status, body) = (reply.status(), reply.text().await?);
        if !status.is_success() {
            let problem: Value = serde_json::from_str(&body).unwrap_or_default();
            return Err(Refusal { status, detail: problem["detail"].as_str().unwrap_or(&body).into() }.into());
        }
        serde_json::from_str(if body.is_empty() { "null" } else { &body }).context("cannot read the reply")
    }
}

async fn within_rate_limit(request: RequestBuilder) -> reqwest::Result<Response> {
    for copy in std::iter::from_fn(|| request.try_clone()).take(RATE_LIMIT_WAITS) {
        let reply = copy.send().await?;
        if reply.status() != StatusCode::TOO_MANY_REQUESTS {
            return Ok(reply);
        }
        let seconds = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1))).await;
    }
    request.send().await
}
