//! API gateway: routing, tokens and rate limits. `stack.rs` follows one request through it.

mod internal;
mod keys;
mod layers;
mod path;
mod refusal;
mod routes;
mod settings;
mod stack;
mod state;
mod tokens;

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::Context;
use arc_swap::ArcSwap;
use futures::future::try_join_all;
use server::{Server, Telemetry};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::settings::Settings;
use crate::stack::Door;
use crate::state::Rules;

/// Taking few sockets at a time lets a request finish while its memory is still in the cache. With 1,000
/// busy connections, that serves a fifth more requests than tokio's default.
const EVENTS_AT_ONCE: usize = 16;

/// Serves as the settings in `config` say, until SIGTERM or Ctrl-C. It makes its own threads, so call it
/// outside any async runtime.
pub fn run(config: &Path) -> anyhow::Result<()> {
    let telemetry = Telemetry::init("gateway")?;
    server::raise_open_file_limit();
    let settings = Settings::read(config)?;
    let rules = Arc::new(ArcSwap::from_pointee(Rules::new(&settings, None)?));

    runtime()?.block_on(async {
        let stop = server::stop_signal()?;
        tokio::spawn(state::reload_on(signal(SignalKind::hangup())?, config.to_owned(), rules.clone()));
        tokio::spawn(state::refresh_keys(rules.clone()));
        tokio::spawn(state::forget_idle_clients(rules.clone()));

        let listener = server::listen(settings.listen).await?.into_std()?;
        let mut internal = None;
        if let Some(address) = settings.internal_listen {
            let listener = server::listen(address).await?;
            internal = Some(listener.local_addr()?.to_string());
            tokio::spawn(internal::serve(listener, rules.clone(), telemetry.metrics(), stop.clone()));
        }

        let server = Server::new(settings.limits.connections.get());
        let door = Door { rules, exports_spans: telemetry.exports_spans() };
        let mut workers = Vec::new();
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            let (listener, server, door, stop) = (listener.try_clone()?, server.clone(), door.clone(), stop.clone());
            workers.push(spawn_blocking(move || work(listener, server, door, stop)));
        }
        info!(public = %listener.local_addr()?, internal = internal.map(tracing::field::display), "gateway is ready");
        // The port must close when the workers stop accepting, or new clients would queue there in vain.
        drop(listener);
        try_join_all(workers).await?.into_iter().collect()
    })
}

/// A runtime for each core: a request and both its connections stay on one thread, so no thread wakes another.
fn work(
    listener: std::net::TcpListener,
    server: Server,
    door: Door,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // A gateway that has lost a worker must not go on looking healthy.
    let _stop_the_others = stop.clone().drop_guard();
    runtime()?.block_on(async {
        server.serve(TcpListener::from_std(listener)?, |peer| door.service_for(peer), stop).await;
        Ok(())
    })
}

fn runtime() -> anyhow::Result<Runtime> {
    let mut runtime = Builder::new_current_thread();
    runtime.enable_all().max_io_events_per_tick(EVENTS_AT_ONCE).build().context("cannot start a runtime")
}
