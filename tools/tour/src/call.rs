//! The tour's requests. Each is printed as the `curl` that sends the same, with a summary of its reply.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::{Tour, print};
use operator::Client;

/// Enough for Kafka to start and its consumers to rejoin, on a busy machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);
pub const POLL_PERIOD: Duration = Duration::from_millis(300);

pub struct Caller {
    pub client: Client,
    /// The shell variable that stands for the token in what is printed.
    pub variable: Option<&'static str>,
}

pub struct Call<'a> {
    caller: &'a Caller,
    method: Method,
    path: String,
    header: Option<(&'static str, String)>,
    body: Option<Value>,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Value,
    pub time: Duration,
}

impl Caller {
    pub fn get(&self, path: &str) -> Call<'_> {
        self.call(Method::GET, path)
    }

    pub fn post(&self, path: &str, body: Value) -> Call<'_> {
        Call { body: Some(body), ..self.call(Method::POST, path) }
    }

    pub fn put(&self, path: &str, body: Value) -> Call<'_> {
        Call { body: Some(body), ..self.call(Method::PUT, path) }
    }

    pub fn call(&self, method: Method, path: &str) -> Call<'_> {
        Call { caller: self, method, path: path.into(), header: None, body: None }
    }
}

impl Call<'_> {
    pub fn header(self, name: &'static str, value: impl ToString) -> Self {
        Self { header: Some((name, value.to_string())), ..self }
    }

    /// Prints nothing, and takes any status as an answer.
    pub async fn send(&self) -> Result<Reply> {
        let mut request = self.caller.client.request(self.method.clone(), &self.path);
        request = self.header.iter().fold(request, |request, (name, value)| request.header(*name, value));
        request = self.body.iter().fold(request, |request, body| request.json(body));
        let started = Instant::now();
        let reply = request.send().await.context("no answer from the gateway")?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let body = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
        Ok(Reply { status, headers, body, time: started.elapsed() })
    }

    /// Prints nothing, and returns the body of a success.
    pub async fn succeed(&self) -> Result<Value> {
        let reply = self.send().await?;
        ensure!(reply.status.is_success(), "{} {} gave {}", self.method, self.path, reply.summary(&[]));
        Ok(reply.body)
    }

    /// Keeps up some traffic until `work` ends, and prints nothing of it.
    pub async fn repeat_during<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let traffic = async {
            loop {
                tokio::time::sleep(POLL_PERIOD).await;
                self.send().await?;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            failure = traffic => failure,
        }
    }
}

impl Reply {
    /// The status, and those of the body's fields that are named or that explain a refusal.
    pub fn summary(&self, fields: &[&str]) -> String {
        let field = |name: &&str| Some(format!("  {name}: {}", self.body.get(name)?));
        format!("{}{}", self.status, fields.iter().chain(&["detail"]).filter_map(field).collect::<String>())
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn items(&self) -> &[Value] {
        list(&self.body["items"])
    }
}

impl Tour {
    /// Shows a call and the named fields of its reply, whose status must be `status`.
    pub async fn show(&self, call: &Call<'_>, status: u16, fields: &[&str]) -> Result<Reply> {
        self.print_curl(call)?;
        let reply = call.send().await?;
        print::seen(&reply.summary(fields));
        ensure!(reply.status == status, "the status is {}, and should be {status}", reply.status);
        Ok(reply)
    }

    /// Shows a call that is repeated until `seen` finds something to say of a successful reply.
    pub async fn watch(&self, call: &Call<'_>, seen: impl Fn(&Reply) -> Option<String>) -> Result<Reply> {
        self.print_curl(call)?;
        let started = Instant::now();
        loop {
            let reply = call.send().await?;
            if let Some(text) = seen(&reply).filter(|_| reply.status.is_success()) {
                print::seen(format!("{}  {text}", reply.status).trim_end());
                return Ok(reply);
            }
            if started.elapsed() > WAIT_TIMEOUT {
                bail!("after {WAIT_TIMEOUT:?} the reply is still {}: {}", reply.status, reply.body);
            }
            tokio::time::sleep(POLL_PERIOD).await;
            self.check_interrupt()?;
        }
    }

    pub fn print_curl(&self, Call { caller, method, path, header, body }: &Call) -> Result<()> {
        self.check_interrupt()?;
        let curl_infers_method = matches!((method, body), (&Method::GET, _) | (&Method::POST, Some(_)));
        let mut curl = if curl_infers_method { "curl".into() } else { format!("curl -X {method}") };
        curl += &format!(" '{}{path}'", self.stack.gateway);
        curl.extend(caller.variable.map(|token| format!(" --oauth2-bearer ${token}")));
        curl.extend(header.as_ref().map(|(name, value)| format!(" -H '{name}: {value}'")));
        curl.extend(body.as_ref().map(|json| format!(" --json '{json}'")));
        print::command(&curl);
        Ok(())
    }
}

/// A JSON string's text, or "" for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array's items, or none for any other value.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
