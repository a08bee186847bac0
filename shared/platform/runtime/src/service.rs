//! A service's life: it gathers its routes and its background work, runs them, and stops in good order.

use std::convert::Infallible;
use std::mem;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use api::layers;
use axum::Router;
use axum::body::HttpBody;
use axum::http::{Request, Response};
use axum::routing::get;
use clap::Args;
use faults::Switches;
use futures::future::BoxFuture;
use hyper::body::Incoming;
use rpc::Client;
use server::{Server, Telemetry};
use settings::{Token, Urls};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::BoxError;
use tracing::{info, warn};
use utoipa_axum::router::OpenApiRouter;

use crate::DatabaseSettings;
use crate::status::Report;

/// Under the ten seconds that Docker allows. Work that is cut short is safe to repeat.
const STOP_TIMEOUT: Duration = Duration::from_secs(9);

/// What every service reads.
#[derive(Args)]
pub struct ProcessSettings {
    #[arg(env = "PYMUSIC_LISTEN")]
    listen: SocketAddr,
    #[arg(env = "PYMUSIC_INTERNAL_LISTEN")]
    internal_listen: SocketAddr,
    #[arg(env = "PYMUSIC_INTERNAL_TOKEN")]
    internal_token: Token,
    /// Zero is refused: Kafka would delete events unread, and the inboxes would forget each id at once.
    #[arg(env = "PYMUSIC_RETENTION_DAYS")]
    retention_days: Option<NonZeroU16>,
    #[arg(env = "PYMUSIC_DEMO", default_value = "false")]
    demo: bool,
}

/// One process with two listeners: the public one for the gateway, the internal one for other services.
pub struct Service {
    pub(crate) name: &'static str,
    settings: ProcessSettings,
    telemetry: Telemetry,
    stop: CancellationToken,
    gateway_token: Option<Token>,
    commands: Router,
    operator: Router,
    pub(crate) database: Option<DatabaseSettings>,
    #[cfg(feature = "kafka")]
    pub(crate) messaging: Option<crate::messaging::Messaging>,
    pub(crate) tasks: Vec<BoxFuture<'static, ()>>,
    pub(crate) report: Report,
    pub(crate) switches: Switches,
}

impl Service {
    /// Starts the logs and listens for SIGTERM. The service has no database and no Kafka yet.
    pub fn bare(name: &'static str, settings: ProcessSettings) -> anyhow::Result<Self> {
        let telemetry = Telemetry::init(name)?;
        server::raise_open_file_limit();
        Ok(Self {
            name,
            telemetry,
            stop: server::stop_signal()?,
            gateway_token: None,
            commands: Router::new(),
            operator: Router::new(),
            database: None,
            #[cfg(feature = "kafka")]
            messaging: None,
            tasks: Vec::new(),
            report: Report::default(),
            switches: Switches::new(settings.demo),
            settings,
        })
    }

    /// Gives [`Service::run`] the token that the gateway must show.
    pub fn behind_gateway(self, token: Token) -> Self {
        Self { gateway_token: Some(token), ..self }
    }

    /// A client for the internal listeners of `service`. Its breakers show in this service's status.
    pub fn client(
        &mut self,
        service: &'static str,
        urls: &Urls,
        timeout: Duration,
    ) -> anyhow::Result<Client> {
        let client = Client::new(service, urls, self.internal_token().clone(), timeout)?;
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

    /// The secret that services show to each other.
    pub fn internal_token(&self) -> &Token {
        &self.settings.internal_token
    }

    /// How long events, their ids and idempotency keys are kept. `None` is for ever.
    pub(crate) fn retention(&self) -> Option<Duration> {
        self.settings.retention_days.map(|days| Duration::from_hours(24) * days.get().into())
    }

    /// Serves `public` to the gateway, and runs until SIGTERM or Ctrl-C.
    pub async fn run(mut self, public: OpenApiRouter) -> anyhow::Result<()> {
        let (public, document) = public.split_for_parts();
        self.operator(Router::new().route("/openapi.json", get(axum::Json(Arc::new(document)))));
        let token = self.gateway_token.clone().context("this service was not given the gateway's token")?;
        let public = layers::public(self.switches.inject_faults(public), token);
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
        let guarded = (self.switches.inject_faults(self.commands))
            .merge(self.operator)
            .merge(self.switches.routes())
            .merge(report.clone().routes(self.switches));
        let open = report.open_routes(self.telemetry.metrics());
        let internal =
            layers::internal(guarded, self.settings.internal_token).merge(open).with_state::<()>(());

        let public_listener = server::listen(self.settings.listen).await?;
        let internal_listener = server::listen(self.settings.internal_listen).await?;
        info!(public = %public_listener.local_addr()?, internal = %internal_listener.local_addr()?, "{} is ready", self.name);

        let mut tasks: JoinSet<()> = self.tasks.into_iter().collect();
        tasks.spawn(Server::default().serve(public_listener, move |_| public.clone(), self.stop.clone()));
        tasks.spawn(Server::default().serve(internal_listener, move |_| internal.clone(), self.stop.clone()));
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
