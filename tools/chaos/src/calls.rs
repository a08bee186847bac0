//! How a client calls a system that is being broken.

use std::time::{Duration, Instant};

use e2e::{Call, Client, Reply, User};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

/// Under the gateway's own timeout, so that a retry can race its first copy.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The pause is an eighth of the wait so far, between these. It spares a server that is starting, and adds little
/// to a recovery's time.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Outlasts a restart of Kafka on a starved machine. Whatever is still awaited then will never come.
const PATIENCE: Duration = Duration::from_mins(5);
/// An access token lives fifteen minutes, and must outlast a call's retries.
const TOKEN_USE: Duration = Duration::from_mins(9);

/// Sends a request that is safe to repeat, until it is answered.
pub async fn insist(call: Call) -> Reply {
    insist_past(&[], call).await
}

/// The same, where the statuses in `not_yet` also mean "ask again".
pub async fn insist_past(not_yet: &[u16], call: Call) -> Reply {
    let request = call.into_request();
    let (_, built) = request.try_clone().expect("a body in memory").build_split();
    let what =
        built.map(|built| format!("{} {}", built.method(), built.url().path())).expect("a valid request");
    until(&what, async || match send(request.try_clone().expect("a body in memory")).await? {
        reply if not_yet.contains(&reply.status) => Err(format!("{reply:?}")),
        reply => Ok(reply),
    })
    .await
}

/// Tries until it succeeds.
pub async fn until<T, E: std::fmt::Display>(
    what: &str,
    mut try_once: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let started = Instant::now();
    loop {
        match try_once().await {
            Ok(done) => return done,
            Err(error) => assert!(started.elapsed() < PATIENCE, "{what}: after {PATIENCE:?}, still {error}"),
        }
        sleep((started.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

async fn send(request: RequestBuilder) -> Result<Reply, String> {
    let response = request.timeout(TIMEOUT).send().await.map_err(|error| error.to_string())?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let reply =
        Reply { status, headers, body: response.bytes().await.map_err(|error| error.to_string())?.into() };
    // A 409 says that the first copy still runs, or that the slice cannot move yet.
    if matches!(status, 409 | 429 | 500..) { Err(format!("{reply:?}")) } else { Ok(reply) }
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
        if signed_in.1.elapsed() > TOKEN_USE {
            *signed_in = sign_in(&signed_in.0, &self.credentials).await;
        }
        signed_in.0.clone()
    }
}

async fn sign_in(gateway: &Client, credentials: &Value) -> (Client, Instant) {
    let tokens = insist(gateway.post("/auth/login", credentials.clone())).await.expect(200);
    (gateway.with_token(tokens["access_token"].as_str().expect("an access token")), Instant::now())
}
