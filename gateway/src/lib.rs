//! API gateway: routing, tokens and rate limits. `stack.rs` lists the layers that a request passes.

mod internal;
mod keys;
mod layers;
mod middleware;
mod path;
mod rate_limit;
mod refusal;
mod reload;
mod routes;
mod settings;
mod stack;
mod state;
mod tokens;

use std::net::SocketAddr;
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

use crate::reload::Reloading;
use crate::settings::Settings;
use crate::state::State;

/// How many ready sockets tokio takes from the kernel at a time. With few, a request finishes while its data
/// is still in the CPU's cache. At 1,000 busy connections, that serves a fifth more requests than the default.
const EVENTS_AT_ONCE: usize = 16;

/// Serves as the settings in `config` say, until SIGTERM or Ctrl-C. It makes its own threads, so call it
/// outside any async runtime.
pub fn run(config: &Path) -> anyhow::Result<()> {
    let telemetry = Telemetry::init("gateway")?;
    server::raise_open_file_limit();
    let settings = Settings::read(config)?;
    let state = Arc::new(ArcSwap::from_pointee(State::new(&settings, telemetry.exports_spans())?));

    runtime()?.block_on(async {
        let stop = server::stop_signal()?;
        tokio::spawn(reload::on_hangup(signal(SignalKind::hangup())?, config.to_owned(), state.clone()));
        tokio::spawn(state::refresh_keys(state.clone()));
        tokio::spawn(state::forget_idle_clients(state.clone(), stop.clone()));

        let listener = server::listen(settings.listen).await?.into_std()?;
        let mut internal = None;
        if let Some(address) = settings.internal_listen {
            let listener = server::listen(address).await?;
            internal = Some(listener.local_addr()?.to_string());
            let routes = internal::routes(state.clone(), telemetry.metrics());
            tokio::spawn(Server::default().serve(listener, move |_| routes.clone(), stop.clone()));
        }

        let server = Server::new(settings.limits.connections.get());
        let mut threads = Vec::new();
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            let (listener, server, state, stop) = (listener.try_clone()?, server.clone(), state.clone(), stop.clone());
            threads.push(spawn_blocking(move || work(listener, server, state, stop)));
        }
        info!(public = %listener.local_addr()?, internal = internal.map(tracing::field::display), "gateway is ready");
        // The port must close when the threads stop accepting, or new clients would queue there in vain.
        drop(listener);
        try_join_all(threads).await?.into_iter().collect()
    })
}

/// Serves on one core. A request, its client connection and its upstream connection all stay on this
/// thread's runtime, so no thread has to wake another.
fn work(
    listener: std::net::TcpListener,
    server: Server,
    state: Arc<ArcSwap<State>>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // If this thread fails, the whole process stops, so that `/health` does not go on saying ok.
    let _stop_the_others = stop.clone().drop_guard();
    runtime()?.block_on(async {
        let stack_for =
            |peer: SocketAddr| Reloading::new(state.clone(), move |state| stack::build(state, peer.ip()));
        server.serve(TcpListener::from_std(listener)?, stack_for, stop).await;
        Ok(())
    })
}

fn runtime() -> anyhow::Result<Runtime> {
    let mut runtime = Builder::new_current_thread();
    runtime.enable_all().max_io_events_per_tick(EVENTS_AT_ONCE).build().context("cannot start a runtime")
}
