//! How a client calls a system that is being broken.

use std::time::{Duration, Instant};

use e2e::{Call, Client, Reply, User};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

/// Shorter than the gateway's timeout, so that a retry can arrive while the first attempt still runs.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The pause between attempts is an eighth of the time waited so far, within these bounds. That spares a server
/// that is starting, and adds little to the measured recovery time.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Longer than a restart of Kafka on an overloaded machine. A call that still fails after this ends the run.
const RETRY_TIMEOUT: Duration = Duration::from_mins(5);
/// An access token lives fifteen minutes, and must outlast a call's retries.
const RENEW_TOKEN_AFTER: Duration = Duration::from_mins(9);

/// Sends a request that is safe to repeat, until it is answered.
pub async fn send_until_answered(call: Call) -> Reply {
    send_until_final(&[], call).await
}

/// Like [`send_until_answered`], but also retries the statuses in `not_yet`, such as the 202 of a pending top-up.
pub async fn send_until_final(not_yet: &[u16], call: Call) -> Reply {
    let request = call.into_request();
    let (_, built) = request.try_clone().expect("a body in memory").build_split();
    let what =
        built.map(|built| format!("{} {}", built.method(), built.url().path())).expect("a valid request");
    retry(&what, async || match send(request.try_clone().expect("a body in memory")).await? {
        reply if not_yet.contains(&reply.status) => Err(format!("{reply:?}")),
        reply => Ok(reply),
    })
    .await
}

/// Repeats `attempt` until it succeeds. `what` names it in the panic after [`RETRY_TIMEOUT`].
pub async fn retry<T, E: std::fmt::Display>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(error) => {
                assert!(started.elapsed() < RETRY_TIMEOUT, "{what}: after {RETRY_TIMEOUT:?}, still {error}")
            }
        }
        sleep((started.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

async fn send(request: RequestBuilder) -> Result<Reply, String> {
    let response = request.timeout(TIMEOUT).send().await.map_err(|error| error.to_string())?;
    let reply = Reply::read(response).await.map_err(|error| error.to_string())?;
    // A 409 says that the first attempt still runs, or that the slice cannot move yet.
    if matches!(reply.status, 409 | 429 | 500..) { Err(format!("{reply:?}")) } else { Ok(reply) }
}

/// Someone who stays signed in, however long the run.
pub struct Session {
    credentials: Value,
    signed_in: Mutex<(Client, Instant)>,
}

impl Session {
    pub fn of(user: &User) -> Self {
        let credentials = json!({ "email": user.email, "password": User::PASSWORD });
        Self { credentials, signed_in: Mutex::new((Client::clone(user), Instant::now())) }
    }

    pub async fn sign_in(gateway: &Client, credentials: Value) -> Self {
        Self { signed_in: Mutex::new(sign_in(gateway, &credentials).await), credentials }
    }

    pub async fn client(&self) -> Client {
        let mut signed_in = self.signed_in.lock().await;
        if signed_in.1.elapsed() > RENEW_TOKEN_AFTER {
            *signed_in = sign_in(&signed_in.0, &self.credentials).await;
        }
        signed_in.0.clone()
    }
}

async fn sign_in(gateway: &Client, credentials: &Value) -> (Client, Instant) {
    let tokens = send_until_answered(gateway.post("/auth/login", credentials.clone())).await.expect(200);
    (gateway.with_token(tokens["access_token"].as_str().expect("an access token")), Instant::now())
}
