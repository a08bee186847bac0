//! The loop that leases the sagas that are due, and gives each a task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use events::Cause;
use serde::de::DeserializeOwned;
use sqlx::PgPool;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};
use worker::{Found, Worker};

use crate::execution::execute;
use crate::{Saga, store};

/// How often an idle orchestrator looks for sagas that another replica has left.
pub(crate) const POLL: Duration = Duration::from_secs(1);

/// An orchestrator's limits.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a step is retried before it is undone, and an undo before the saga is stuck. Default: 30 s.
    pub step_deadline: Duration,
    /// How long one attempt may take. A dead replica's sagas are resumed after 1.5 times this. Default: 5 s.
    pub try_timeout: Duration,
    /// How many sagas this replica works on at once. One that waits for a retry does not count. Default: 64.
    pub max_running: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { step_deadline: Duration::from_secs(30), try_timeout: Duration::from_secs(5), max_running: 64 }
    }
}

impl Settings {
    /// Long enough for one attempt and the write after it. Each write renews the lease, so it needs no heartbeat.
    pub(crate) fn lease(&self) -> Duration {
        self.try_timeout.mul_f64(1.5)
    }
}

/// Runs the sagas of one kind. Every replica runs one, and they share the work.
pub struct Orchestrator<A, D>(Arc<Shared<A, D>>);

pub(crate) struct Shared<A, D> {
    pub saga: Arc<Saga<A, D>>,
    pub pool: PgPool,
    pub app: A,
    pub settings: Settings,
    /// One for each saga that may run at once.
    permits: Arc<Semaphore>,
    /// The last poll had too few permits to take every due saga, so a task that ends should start the next poll.
    backlog: AtomicBool,
}

impl<A, D> Orchestrator<A, D>
where
    A: Send + Sync + 'static,
    D: DeserializeOwned + Send + Sync + 'static,
{
    /// An orchestrator that keeps its state in `pool`, and passes `app` to every step.
    pub fn new(saga: Arc<Saga<A, D>>, pool: &PgPool, app: A, settings: Settings) -> Self {
        let permits = Arc::new(Semaphore::new(settings.max_running.min(Semaphore::MAX_PERMITS)));
        Self(Arc::new(Shared { saga, pool: pool.clone(), app, settings, permits, backlog: false.into() }))
    }

    /// Works until `stop`, through any outage. Then it lets the running attempts end, and releases their sagas.
    pub async fn run(&self, stop: CancellationToken) {
        let Shared { saga, settings, .. } = &*self.0;
        let tasks = Mutex::new(JoinSet::new());
        let worker = Worker::new(format!("run-{}-sagas", saga.name), settings.try_timeout);
        worker.every(POLL).woken_by(&saga.wake_up).run(stop.clone(), || self.start_due(&tasks, &stop)).await;
        let mut tasks = tasks.into_inner();
        while tasks.join_next().await.is_some() {}
    }

    async fn start_due(&self, tasks: &Mutex<JoinSet<()>>, stop: &CancellationToken) -> anyhow::Result<Found> {
        let Shared { saga, pool, settings, permits, backlog, .. } = &*self.0;
        let mut tasks = tasks.lock().await;
        while tasks.try_join_next().is_some() {}
        let room = permits.available_permits();
        if room == 0 {
            return Ok(Found::Nothing);
        }
        let due = store::lease(pool, saga.name, room, settings).await?;
        let more_may_be_due = due.len() == room;
        backlog.store(more_may_be_due, Ordering::SeqCst);
        for mut leased in due {
            let (shared, stop, permit) = (self.0.clone(), stop.clone(), permits.clone().try_acquire_owned()?);
            tasks.spawn(async move {
                let name = shared.saga.name;
                let cause: Cause = serde_json::from_value(leased.cause.take()).unwrap_or_default();
                // The span is made inside the cause's scope, so that it belongs to the request's trace.
                let work = async {
                    let span = info_span!("saga", saga = name, id = %leased.id);
                    execute(&shared, leased, &stop).instrument(span).await;
                };
                cause.scope(name, work).await;
                drop(permit);
                if shared.backlog.load(Ordering::SeqCst) {
                    shared.saga.wake();
                }
            });
        }
        Ok(if more_may_be_due { Found::More } else { Found::Nothing })
    }
}
