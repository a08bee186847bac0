//! A service's life: it gathers its routes and its background work, runs them, and stops in good order.

use std::convert::Infallible;
use std::fmt::Display;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::Router;
use axum::body::HttpBody;
use axum::http::{Request, Response};
use axum::routing::get;
use futures::future::BoxFuture;
use hyper::body::Incoming;
use rdkafka::ClientConfig;
use server::Telemetry;
use sqlx::PgPool;
use sqlx::migrate::Migrator;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::BoxError;
use tracing::{info, warn};
use utoipa_axum::router::OpenApiRouter;

use crate::faults::Switches;
use crate::status::{Figures, Report};
use crate::{Client, Token, database, layers, settings};

/// Under the ten seconds that Docker allows. Work that is cut short is safe to repeat.
const STOP_TIMEOUT: Duration = Duration::from_secs(9);

/// One process with two listeners: the public one for the gateway, the internal one for other services.
pub struct Service {
    name: &'static str,
    telemetry: Telemetry,
    stop: CancellationToken,
    pub(crate) internal_token: Token,
    commands: Router,
    operator: Router,
    tasks: Vec<BoxFuture<'static, ()>>,
    pub(crate) kafka: Option<ClientConfig>,
    pub(crate) has_inbox_tables: bool,
    pub(crate) report: Report,
    pub(crate) switches: Switches,
}

impl Service {
    pub fn from_env(name: &'static str) -> anyhow::Result<Self> {
        let telemetry = Telemetry::init(name)?;
        server::raise_open_file_limit();
        Ok(Self {
            name,
            telemetry,
            stop: server::stop_signal()?,
            internal_token: settings::required("PYMUSIC_INTERNAL_TOKEN")?,
            commands: Router::new(),
            operator: Router::new(),
            tasks: Vec::new(),
            kafka: None,
            has_inbox_tables: false,
            report: Report::default(),
            switches: Switches::new(settings::optional("PYMUSIC_DEMO")?.unwrap_or(false)),
        })
    }

    /// Waits for the service's database, and migrates it.
    pub async fn database(&self, migrations: Migrator) -> anyhow::Result<PgPool> {
        let opened = self.stop.run_until_cancelled(database::open(self.name, migrations)).await;
        opened.context("stopped while waiting for the database")?
    }

    /// A client for another service's internal listener.
    pub fn client(&mut self, service: &'static str, timeout: Duration) -> anyhow::Result<Client> {
        let client = Client::from_env(service, self.internal_token.clone(), timeout)?;
        let watched = client.clone();
        self.breakers(move || watched.breakers());
        Ok(client)
    }

    /// Serves commands and queries from other services, on the internal listener.
    pub fn commands(&mut self, routes: Router) {
        self.commands = mem::take(&mut self.commands).merge(routes);
    }

    /// Serves operators' calls on the internal listener. The demo's faults leave these alone.
    pub fn operator(&mut self, routes: Router) {
        self.operator = mem::take(&mut self.operator).merge(routes);
    }

    /// Whether `PYMUSIC_DEMO` is on.
    pub fn is_demo(&self) -> bool {
        self.switches.in_demo
    }

    /// Cancelled when the service is asked to stop. A reply that never ends by itself must watch it.
    pub fn stopping(&self) -> CancellationToken {
        self.stop.clone()
    }

    /// Runs `work` beside the listeners. It must return when its token is cancelled, and not before.
    pub fn task<W>(&mut self, work: impl FnOnce(CancellationToken) -> W)
    where
        W: Future<Output = ()> + Send + 'static,
    {
        self.tasks.push(Box::pin(work(self.stop.clone())));
    }

    /// Runs `work` again and again, with a pause between. Every replica does, and a stop cuts it short.
    pub fn every<A, W, E>(&mut self, pause: Duration, app: A, work: impl Fn(A) -> W + Send + 'static)
    where
        A: Clone + Send + 'static,
        W: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        let for_ever = async move {
            loop {
                if let Err(error) = work(app.clone()).await {
                    warn!("background work failed, and will be tried again: {error:#}");
                }
                sleep(pause).await;
            }
        };
        self.task(async move |stop| stop.run_until_cancelled(for_ever).await.unwrap_or(()));
    }

    /// Adds named figures to the service's status and its metrics.
    pub fn figures<A, W>(&mut self, app: A, measure: impl Fn(A) -> W + Send + Sync + 'static)
    where
        A: Clone + Send + Sync + 'static,
        W: Future<Output = anyhow::Result<Figures>> + Send + 'static,
    {
        self.report.figures.push(Box::new(move || Box::pin(measure(app.clone()))));
    }

    /// Adds breakers to the service's status. Those of [`Service::client`] are there already.
    pub fn breakers(&mut self, states: impl Fn() -> Vec<(String, breaker::State)> + Send + Sync + 'static) {
        self.report.breakers.push(Box::new(states));
    }

    /// Serves `public` to the gateway, and runs until SIGTERM or Ctrl-C.
    pub async fn run(mut self, public: OpenApiRouter) -> anyhow::Result<()> {
        let (public, document) = public.split_for_parts();
        self.operator(Router::new().route("/openapi.json", get(axum::Json(Arc::new(document)))));
        let public =
            layers::public(self.switches.disturb(public), settings::required("PYMUSIC_GATEWAY_TOKEN")?);
        self.run_bare(public.with_state::<()>(())).await
    }

    /// Like [`Service::run`], with no layers around `public`, which must check its callers itself.
    pub async fn run_bare<S, B>(self, public: S) -> anyhow::Result<()>
    where
        S: tower::Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: HttpBody<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let report = Arc::new(self.report);
        let guarded = (self.switches.disturb(self.commands))
            .merge(self.operator)
            .merge(self.switches.routes())
            .merge(report.clone().routes(self.switches));
        let open = report.open_routes(self.telemetry.metrics());
        let internal = layers::internal(guarded, self.internal_token).merge(open).with_state::<()>(());

        let public_listener = server::listen(settings::required("PYMUSIC_LISTEN")?).await?;
        let internal_listener = server::listen(settings::required("PYMUSIC_INTERNAL_LISTEN")?).await?;
        info!(public = %public_listener.local_addr()?, internal = %internal_listener.local_addr()?, "{} is ready", self.name);

        let mut tasks: JoinSet<()> = self.tasks.into_iter().collect();
        tasks.spawn(server::serve(public_listener, move |_| public.clone(), self.stop.clone()));
        tasks.spawn(server::serve(internal_listener, move |_| internal.clone(), self.stop.clone()));
        supervise(tasks, self.stop).await
    }
}

/// A service whose relay has died must not go on looking healthy, so the end of any task ends the process.
async fn supervise(mut tasks: JoinSet<()>, stop: CancellationToken) -> anyhow::Result<()> {
    let first = stop.run_until_cancelled(tasks.join_next()).await;
    let was_asked = stop.is_cancelled();
    stop.cancel();
    if timeout(STOP_TIMEOUT, async { while tasks.join_next().await.is_some() {} }).await.is_err() {
        warn!("stopping with background work unfinished");
    }
    if !was_asked {
        bail!("a background task ended: {:?}", first.flatten());
    }
    info!("stopped");
    Ok(())
}
