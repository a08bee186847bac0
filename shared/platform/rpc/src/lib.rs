//! Calls to another service's internal listener. The timeout and the breaker are inside, so no caller can forget them.

pub mod cause;

use std::time::Duration;

use breaker::{Breaker, Replicas};
use bytes::Bytes;
use events::Cause;
use futures::stream::{Stream, try_unfold};
use reqwest::{ClientBuilder, Method, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use settings::Token;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

/// Under the server's 30 seconds, so that we never write to a connection that it is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// A 4xx: a healthy service saying no.
    #[error("refused with {status}: {detail}")]
    Refused { status: StatusCode, detail: String },
    /// A timeout, a connection error, a 5xx or an open breaker. The call may or may not have taken effect.
    #[error("{service} is unavailable: {cause}")]
    Outage { service: &'static str, cause: String },
    #[error("cannot read the reply of {service}: {cause}")]
    Unreadable { service: &'static str, cause: serde_json::Error },
}

impl CallError {
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Outage { .. })
    }
}

/// Takes a service's replicas in turn. Every call must be safe to repeat.
#[derive(Clone)]
pub struct Client {
    service: &'static str,
    http: reqwest::Client,
    token: Token,
    timeout: Duration,
    replicas: Replicas<Replica>,
}

#[derive(Clone)]
struct Replica {
    name: String,
    base: String,
    breaker: Breaker,
}

type Reply<B> = Result<reqwest::Result<(StatusCode, B)>, Elapsed>;

impl Client {
    /// `urls` are the internal listeners of the replicas of `service`, and `token` is what they demand.
    pub fn new(service: &'static str, urls: &[Url], token: Token, timeout: Duration) -> anyhow::Result<Self> {
        let replicas = urls.iter().zip(1..).map(|(url, number)| {
            let name = if urls.len() == 1 { service.to_owned() } else { format!("{service}.{number}") };
            let breaker = Breaker::new(&name, breaker::Settings::default());
            Replica { name, base: url.as_str().trim_end_matches('/').to_owned(), breaker }
        });
        let http = http(urls).build()?;
        Ok(Self { service, http, token, timeout, replicas: replicas.collect() })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, CallError> {
        self.call(Method::GET, path, None::<&()>).await
    }

    pub async fn put<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, CallError> {
        self.call(Method::PUT, path, Some(body)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, CallError> {
        self.call(Method::POST, path, Some(body)).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T, CallError> {
        self.call(Method::DELETE, path, None::<&()>).await
    }

    /// A GET whose reply is read as it arrives, however long. The timeout is for the headers, and then for each chunk.
    pub async fn stream(
        &self,
        path: &str,
    ) -> Result<impl Stream<Item = anyhow::Result<Bytes>> + use<>, CallError> {
        let (status, response) =
            self.send(Method::GET, path, None::<&()>, async |response| Ok(response)).await?;
        let limit = self.timeout;
        if !status.is_success() {
            let body = timeout(limit, response.bytes()).await.ok().and_then(Result::ok);
            return Err(self.error(status, &body.unwrap_or_default()));
        }
        Ok(try_unfold(response, move |mut response| async move {
            Ok(timeout(limit, response.chunk()).await??.map(|chunk| (chunk, response)))
        }))
    }

    pub fn service(&self) -> &'static str {
        self.service
    }

    /// The same client, for a call that needs more or less time than usual.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// A client for each replica alone.
    pub fn each_replica(&self) -> impl Iterator<Item = Self> {
        self.replicas
            .iter()
            .map(|replica| Self { replicas: Replicas::from_iter([replica.clone()]), ..self.clone() })
    }

    /// The name and the state of each replica's breaker.
    pub fn breakers(&self) -> Vec<(String, breaker::State)> {
        self.replicas.iter().map(|replica| (replica.name.clone(), replica.breaker.state())).collect()
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&impl Serialize>,
    ) -> Result<T, CallError> {
        let (status, body) = self.send(method, path, body, Response::bytes).await?;
        if !status.is_success() {
            return Err(self.error(status, &body));
        }
        let json: &[u8] = if body.is_empty() { b"null" } else { &body };
        serde_json::from_slice(json).map_err(|cause| CallError::Unreadable { service: self.service, cause })
    }

    /// Returns the first reply that a replica gives. The timeout and the breaker cover `read_body` too.
    async fn send<B, F: Future<Output = reqwest::Result<B>>>(
        &self,
        method: Method,
        path: &str,
        body: Option<&impl Serialize>,
        read_body: impl Fn(Response) -> F,
    ) -> Result<(StatusCode, B), CallError> {
        let outage = |cause: String| CallError::Outage { service: self.service, cause };
        let mut last_cause = String::new();
        for replica in self.replicas.in_turn() {
            let mut request = self.http.request(method.clone(), format!("{}{path}", replica.base));
            request = request.bearer_auth(self.token.reveal());
            request = request.headers(cause::to_headers(Cause::current()));
            if let Some(body) = body {
                request = request.json(body);
            }
            let exchange = async {
                let response = request.send().await?;
                Ok((response.status(), read_body(response).await?))
            };
            // After a refused connection or an open breaker, the next replica is tried. A timeout has used up the time.
            last_cause = match replica.breaker.call(timeout(self.timeout, exchange), is_failure).await {
                Ok(Ok(Ok(reply))) => return Ok(reply),
                Ok(Err(_)) => return Err(outage("it did not answer in time".into())),
                Ok(Ok(Err(error))) => format!("{:#}", anyhow::Error::new(error)),
                Err(refused) => refused.to_string(),
            };
        }
        Err(outage(last_cause))
    }

    fn error(&self, status: StatusCode, body: &[u8]) -> CallError {
        #[derive(Deserialize)]
        struct Problem {
            detail: String,
        }

        let detail =
            serde_json::from_slice(body).map_or_else(|_| status.to_string(), |Problem { detail }| detail);
        // A 401 means that our token is set wrongly. As in an outage, the work must wait until that is fixed.
        if status.is_server_error() || status == StatusCode::UNAUTHORIZED {
            return CallError::Outage { service: self.service, cause: detail };
        }
        CallError::Refused { status, detail }
    }
}

/// An HTTP client for these addresses inside the system: it uses no proxy, and follows no redirect.
pub fn http(urls: &[Url]) -> ClientBuilder {
    let http = reqwest::Client::builder().no_proxy().pool_idle_timeout(IDLE_TIMEOUT);
    let http = http.redirect(reqwest::redirect::Policy::none());
    // Otherwise every client loads the system's certificates.
    if urls.iter().all(|url| url.scheme() == "http") { http.tls_certs_only([]) } else { http }
}

/// A 4xx is a healthy service saying no, so it does not count against the breaker.
fn is_failure<B>(reply: &Reply<B>) -> bool {
    !matches!(reply, Ok(Ok((status, _))) if !status.is_server_error())
}

#[cfg(test)]
mod tests {
    use axum::extract::Path;
    use axum::routing::get;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn refusals_never_open_the_breaker_and_the_fifth_failure_does() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let echo = get(async |Path(status): Path<u16>| StatusCode::from_u16(status).unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().route("/{status}", echo)).into_future());
        let token = "a".repeat(64).parse().unwrap();
        let client = Client::new("mock", &[url], token, Duration::from_secs(60)).unwrap();

        for path in ["/400", "/404"].repeat(10) {
            assert!(matches!(client.get::<()>(path).await, Err(CallError::Refused { .. })));
        }
        for _ in 0..5 {
            client.get::<()>("/204").await.unwrap();
            assert!(client.get::<()>("/500").await.unwrap_err().is_outage());
        }
        assert_ne!(client.breakers()[0].1, breaker::State::Closed);
    }
}
