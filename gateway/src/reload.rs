//! Applies a changed settings file on SIGHUP, without dropping a connection.

use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Context, Poll};

use arc_swap::ArcSwap;
use tokio::signal::unix::Signal;
use tower::Service;
use tracing::{error, info};

use crate::middleware::Request;
use crate::settings::Settings;
use crate::state::State;

pub async fn on_hangup(mut hangups: Signal, file: PathBuf, latest: Arc<ArcSwap<State>>) {
    while hangups.recv().await.is_some() {
        match Settings::read(&file).and_then(|settings| latest.load().reloaded(&settings)) {
            Ok(state) => {
                latest.store(Arc::new(state));
                info!("the settings were reloaded");
            }
            Err(error) => error!("the old settings stay in force: {error:#}"),
        }
    }
}

/// One connection's stack, which is rebuilt before the first request after a reload. A request in flight
/// ends under the settings that it began with.
pub struct Reloading<S, F> {
    latest: Arc<ArcSwap<State>>,
    built_from: Arc<State>,
    build: F,
    stack: S,
}

impl<S, F: Fn(&Arc<State>) -> S> Reloading<S, F> {
    pub fn new(latest: Arc<ArcSwap<State>>, build: F) -> Self {
        let built_from = latest.load_full();
        Self { stack: build(&built_from), latest, built_from, build }
    }
}

impl<S: Service<Request>, F: Fn(&Arc<State>) -> S> Service<Request> for Reloading<S, F> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        if !Arc::ptr_eq(&self.latest.load(), &self.built_from) {
            self.built_from = self.latest.load_full();
            self.stack = (self.build)(&self.built_from);
        }
        self.stack.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> S::Future {
        self.stack.call(request)
    }
}
