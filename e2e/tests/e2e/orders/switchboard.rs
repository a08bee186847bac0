//! Stands between musician and the saga's real participants, and loses or holds the commands of one buyer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode};
use axum::routing::any;
use e2e::{Client, Reply, System, User, eventually};
use sqlx::PgPool;
use tokio::net::TcpListener;
use uuid::Uuid;

/// A reply that cannot be read. A 5xx would do too, but would open the breaker for every other buyer.
const LOST: (StatusCode, Bytes) = (StatusCode::OK, Bytes::from_static(b"lost"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The next call does not arrive.
    LoseOneCall,
    /// The next call does its work, and its reply is lost.
    LoseOneReply,
    LoseCalls,
    LoseReplies,
    /// Calls neither arrive nor return.
    HoldCalls,
    /// Calls do their work, and never return.
    HoldReplies,
}

/// A buyer's id, and `charge`, `refund`, `grant` or `revoke`.
type Line = (String, &'static str);

#[derive(Clone)]
pub struct Switchboard {
    address: String,
    orders: PgPool,
    payments: Client,
    library: Client,
    faults: Arc<Mutex<HashMap<Line, Fault>>>,
    /// The last call on each line that met a fault.
    caught: Arc<Mutex<HashMap<Line, Call>>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    method: Method,
    path: String,
    body: Bytes,
}

impl Switchboard {
    pub async fn install(system: &System) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let switchboard = Self {
            address: format!("http://{}", listener.local_addr().unwrap()),
            orders: system.database("musician"),
            payments: system.internal("payments"),
            library: system.internal("monolith"),
            faults: Arc::default(),
            caught: Arc::default(),
        };
        let routes = Router::new().route("/{kind}/{order}", any(connect)).with_state(switchboard.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        switchboard
    }

    /// Starts musician afresh, with its commands passing through here until `system` is dropped.
    pub async fn start_musician(&self, system: &System, step_deadline_seconds: u32) {
        system.kill("musician").await;
        let payments = format!("--set=PYMUSIC_PAYMENTS_INTERNAL_URL={}", self.address);
        let library = format!("--set=PYMUSIC_MONOLITH_INTERNAL_URL={}", self.address);
        let deadline = format!("--set=PYMUSIC_STEP_DEADLINE_SECONDS={step_deadline_seconds}");
        system.pymusic(&["start", "musician", &payments, &library, &deadline]).await;
    }

    pub fn inject(&self, buyer: &User, command: &'static str, fault: Fault) {
        self.faults.lock().unwrap().insert((buyer.id.clone(), command), fault);
    }

    pub fn heal(&self) {
        self.faults.lock().unwrap().clear();
    }

    /// Waits until one of the buyer's calls has met its fault.
    pub async fn caught(&self, buyer: &User, command: &'static str) -> Call {
        let look = || async { self.caught.lock().unwrap().get(&(buyer.id.clone(), command)).cloned() };
        eventually(look, Option::is_some).await.unwrap()
    }

    pub async fn deliver(&self, call: Call) -> Reply {
        let participant = if call.path.starts_with("/charges") { &self.payments } else { &self.library };
        participant
            .call(call.method, &call.path)
            .header("content-type", "application/json")
            .body(call.body)
            .await
    }

    fn next_fault(&self, line: &Line) -> Option<Fault> {
        let mut faults = self.faults.lock().unwrap();
        match faults.get(line)? {
            Fault::LoseOneCall | Fault::LoseOneReply => faults.remove(line),
            lasting => Some(*lasting),
        }
    }
}

async fn connect(
    State(switchboard): State<Switchboard>,
    method: Method,
    Path((kind, order)): Path<(String, Uuid)>,
    body: Bytes,
) -> (StatusCode, Bytes) {
    let buyer = sqlx::query_scalar("select buyer_id::text from orders where id = $1").bind(order);
    let command = match (kind.as_str(), method == Method::PUT) {
        ("charges", true) => "charge",
        ("charges", false) => "refund",
        (_, true) => "grant",
        (_, false) => "revoke",
    };
    let line = (buyer.fetch_one(&switchboard.orders).await.unwrap(), command);
    let call = Call { method, path: format!("/{kind}/{order}"), body };

    let Some(fault) = switchboard.next_fault(&line) else {
        let reply = switchboard.deliver(call).await;
        return (StatusCode::from_u16(reply.status).unwrap(), reply.body.into());
    };
    if matches!(fault, Fault::LoseOneReply | Fault::LoseReplies | Fault::HoldReplies) {
        switchboard.deliver(call.clone()).await.expect(if call.method == Method::PUT { 200 } else { 204 });
    }
    switchboard.caught.lock().unwrap().insert(line, call);
    if matches!(fault, Fault::HoldCalls | Fault::HoldReplies) {
        std::future::pending::<()>().await;
    }
    LOST
}
