//! A client of the gateway, as the admin or as anyone else.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use reqwest::header::{AUTHORIZATION, HeaderMap, LOCATION, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::printable;

/// Longer than the gateway's slowest route may take, so that the gateway's own explanation arrives first.
const READ_TIMEOUT: Duration = Duration::from_secs(310);
/// Every command signs in first, so this is how soon it notices a server that says nothing.
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(15);
/// How many times a request that got a 429 is sent again.
const RATE_LIMIT_RETRIES: usize = 20;
const FOREIGN_REPLY: &str = "the reply is not from a Py.Music gateway";

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
    token: Arc<ArcSwapOption<String>>,
    /// Kept to sign in again: an audit or a migration can outlast the access token's 15 minutes.
    user: Option<SignIn>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SignIn {
    pub email: String,
    pub password: String,
}

/// The error for a reply whose status is not 2xx.
#[derive(Debug, thiserror::Error)]
#[error("{detail} ({status})")]
pub struct Refusal {
    status: StatusCode,
    detail: String,
}

impl Client {
    /// A client with no token.
    pub fn visitor(base: &str) -> Result<Self> {
        // Following a redirect would send the password on to wherever it points.
        let http = reqwest::Client::builder().redirect(Policy::none()).read_timeout(READ_TIMEOUT);
        // Plain HTTP must work on a host with no CA certificates, and a proxy could read its password.
        let http = if base.starts_with("https:") { http } else { http.no_proxy().tls_certs_only([]) };
        Ok(Self { http: http.build()?, base: base.into(), token: Arc::default(), user: None })
    }

    pub async fn sign_in(self, user: &SignIn) -> Result<Self> {
        let token = self.access_token(user).await?;
        Ok(Self { user: Some(user.clone()), ..self.with_token(token) })
    }

    pub fn with_token(self, token: String) -> Self {
        Self { token: ArcSwapOption::from_pointee(token).into(), user: None, ..self }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(self.request(Method::GET, path)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.send(self.request(Method::POST, path).json(body)).await
    }

    /// For any other method, body or header. Pass it to [`Client::send`] or [`Client::open`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.base));
        self.token.load().iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Reads the reply's JSON. An empty body is read as `null`, which suits `()`.
    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.open(request).await?.text().await?;
        serde_json::from_str(if body.is_empty() { "null" } else { &body }).context("cannot read the reply")
    }

    /// Returns a 2xx reply with its body unread. Any other status becomes a [`Refusal`].
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let copy = request.try_clone();
        let mut reply = self.retry_rate_limited(request).await?;
        // The gateway refuses an expired token before it forwards anything, so even a write can be repeated.
        if let (StatusCode::UNAUTHORIZED, Some(user), Some(copy)) = (reply.status(), &self.user, copy) {
            let token = self.access_token(user).await.context("cannot sign in again")?;
            let header = (AUTHORIZATION, format!("Bearer {token}").try_into()?);
            self.token.store(Some(token.into()));
            reply = self.retry_rate_limited(copy.headers(HeaderMap::from_iter([header]))).await?;
        }
        Ok(Refusal::check(reply).await?)
    }

    async fn access_token(&self, user: &SignIn) -> Result<String> {
        let request = self.http.post(format!("{}/auth/login", self.base)).json(user).timeout(SIGN_IN_TIMEOUT);
        let reply = Refusal::check(self.retry_rate_limited(request).await?).await?;
        let tokens: Value = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
        tokens["access_token"].as_str().map(String::from).context(FOREIGN_REPLY)
    }

    async fn retry_rate_limited(&self, request: RequestBuilder) -> Result<Response> {
        let no_answer = || format!("no answer from {}", self.base);
        for copy in std::iter::from_fn(|| request.try_clone()).take(RATE_LIMIT_RETRIES) {
            let reply = copy.send().await.with_context(no_answer)?;
            if reply.status() != StatusCode::TOO_MANY_REQUESTS {
                return Ok(reply);
            }
            let seconds =
                reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(1))).await;
        }
        request.send().await.with_context(no_answer)
    }
}

impl Refusal {
    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        error.downcast_ref::<Self>().map(|refusal| refusal.status)
    }

    /// Keeps only a problem reply's `detail`. Another server's error page may quote the request, password and all.
    async fn check(reply: Response) -> Result<Response, Self> {
        let status = reply.status();
        let detail = match reply.headers().get(LOCATION).and_then(|value| value.to_str().ok()) {
            _ if status.is_success() => return Ok(reply),
            Some(location) if status.is_redirection() => format!("the server redirects to {location}"),
            _ => {
                let problem: Value = reply.json().await.unwrap_or_default();
                printable(problem["detail"].as_str().unwrap_or(FOREIGN_REPLY))
            }
        };
        Err(Self { status, detail })
    }
}
