//! An HTTP client for tests. Like a real app, it retries a 429 or a 503 that has `Retry-After`.

use std::pin::Pin;
use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

/// How long a call goes on obeying `Retry-After`.
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
    token: Option<String>,
}

impl Client {
    pub fn new(base: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(CALL_TIMEOUT);
        let http =
            http.pool_idle_timeout(Duration::from_secs(20)).redirect(reqwest::redirect::Policy::none());
        Self { http: http.build().expect("an HTTP client"), base: base.to_owned(), token: None }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.clone() }
    }

    pub fn get(&self, path: &str) -> Call {
        self.call(Method::GET, path)
    }

    pub fn post(&self, path: &str, body: Value) -> Call {
        self.call(Method::POST, path).json(body)
    }

    pub fn put(&self, path: &str) -> Call {
        self.call(Method::PUT, path)
    }

    pub fn patch(&self, path: &str, body: Value) -> Call {
        self.call(Method::PATCH, path).json(body)
    }

    pub fn delete(&self, path: &str) -> Call {
        self.call(Method::DELETE, path)
    }

    pub fn call(&self, method: Method, path: &str) -> Call {
        let mut request = self.http.request(method, format!("{}{path}", self.base));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        Call { request, retries: true }
    }

    /// Every item of a list, from all its pages.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let first = format!("{path}{}limit=200", if path.contains('?') { '&' } else { '?' });
        let (mut items, mut path) = (Vec::new(), first.clone());
        loop {
            let mut page = self.get(&path).await.expect(200);
            items.append(page["items"].as_array_mut().expect("a list has items"));
            let Some(next) = page["next"].as_str() else { return items };
            path = format!("{first}&after={next}");
        }
    }
}

/// A request that is sent when it is awaited.
#[must_use]
pub struct Call {
    request: RequestBuilder,
    retries: bool,
}

impl Call {
    pub fn json(self, body: Value) -> Self {
        Self { request: self.request.json(&body), ..self }
    }

    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        Self { request: self.request.body(body), ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { request: self.request.header(name, value), ..self }
    }

    pub fn key(self, idempotency_key: &str) -> Self {
        self.header("idempotency-key", idempotency_key)
    }

    /// Returns a 429 or a 503 to the test, and does not retry it.
    pub fn once(self) -> Self {
        Self { retries: false, ..self }
    }

    /// For a reply that must be read as a stream, or a request that may break.
    pub fn into_request(self) -> RequestBuilder {
        self.request
    }

    async fn send(mut self) -> Reply {
        let started = Instant::now();
        loop {
            let again =
                self.request.try_clone().filter(|_| self.retries && started.elapsed() < RETRY_TIMEOUT);
            let response = self.request.send().await.expect("a reply");
            let reply = Reply::read(response).await.expect("a whole reply");
            match (again, reply.header(RETRY_AFTER.as_str()).parse()) {
                (Some(again), Ok(seconds)) if matches!(reply.status, 429 | 503) => {
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                    self.request = again;
                }
                _ => return reply,
            }
        }
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = Pin<Box<dyn Future<Output = Reply> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub async fn read(response: reqwest::Response) -> reqwest::Result<Self> {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, body: response.bytes().await?.into() })
    }

    /// Asserts the status, and returns the JSON body.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        self.json()
    }

    /// Asserts that this is a problem reply with that status, and returns its `detail`.
    #[track_caller]
    pub fn problem(&self, status: u16) -> String {
        let problem = self.expect(status);
        assert_eq!(self.header(CONTENT_TYPE.as_str()), "application/problem+json");
        assert_eq!(problem["status"], status);
        problem["detail"].as_str().expect("a problem has a detail").to_owned()
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The header's value, or "" if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.status, self.text())
    }
}
