//! Sits before a side's routes, to stop a chosen call or to make the side seem dead.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    /// The side has yet to act on the call.
    Before,
    /// It has acted, and has yet to reply.
    After,
}

#[derive(Default)]
pub struct Tap {
    dead: AtomicBool,
    trap: Mutex<Option<(&'static str, When, Held)>>,
}

#[derive(Clone, Default)]
pub struct Held {
    reached: CancellationToken,
    released: CancellationToken,
    ended: CancellationToken,
}

impl Tap {
    /// Stops the next call to `action`.
    pub fn hold(&self, action: &'static str, when: When) -> Held {
        let held = Held::default();
        *self.trap.lock().unwrap() = Some((action, when, held.clone()));
        held
    }

    /// A dead side acts on no call, and its replies to earlier ones are lost.
    pub fn set_dead(&self, dead: bool) {
        self.dead.store(dead, Ordering::SeqCst);
    }

    async fn pass(&self, request: Request, next: Next) -> Option<Response> {
        let trap = self.trap.lock().unwrap().take_if(|(action, ..)| request.uri().path().ends_with(*action));
        let _ended = trap.as_ref().map(|(.., held)| held.ended.clone().drop_guard());
        let is_alive = async |now: When| {
            if let Some((.., held)) = trap.as_ref().filter(|(_, when, _)| *when == now) {
                held.reached.cancel();
                held.released.cancelled().await;
            }
            !self.dead.load(Ordering::SeqCst)
        };
        is_alive(When::Before).await.then_some(())?;
        let response = next.run(request).await;
        is_alive(When::After).await.then_some(response)
    }
}

impl Held {
    pub async fn reached(&self) {
        self.reached.cancelled().await;
    }

    /// Returns once the side has dealt with the call.
    pub async fn release(&self) {
        self.released.cancel();
        self.ended.cancelled().await;
    }
}

pub async fn intercept(State(tap): State<Arc<Tap>>, request: Request, next: Next) -> Response {
    // Read and spawned, so that a held call still arrives after its caller has gone.
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let passed = tokio::spawn(async move { tap.pass(Request::from_parts(head, body.into()), next).await });
    passed.await.ok().flatten().unwrap_or_else(|| StatusCode::BAD_GATEWAY.into_response())
}
