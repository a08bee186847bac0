//! The loop that claims the sagas that are due, and gives each a task.

use std::sync::Arc;
use std::time::Duration;

use events::Cause;
use serde::de::DeserializeOwned;
use sqlx::PgPool;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span, warn};

use crate::store::{self, Claim};
use crate::{Saga, drive};

/// How often an idle orchestrator looks for sagas that another replica has left.
const POLL: Duration = Duration::from_secs(1);

/// An orchestrator's limits.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a step is retried before it is undone, and an undo before the saga is stuck. Default: 30 s.
    pub step_deadline: Duration,
    /// How long one try may take. A dead replica's sagas are resumed after 1.5 times this. Default: 5 s.
    pub try_timeout: Duration,
    /// How many sagas this replica works on at once. One that waits for a retry takes no place. Default: 64.
    pub max_running: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { step_deadline: Duration::from_secs(30), try_timeout: Duration::from_secs(5), max_running: 64 }
    }
}

impl Settings {
    /// Covers one try and the write after it, which renews it. So a lease needs no heartbeat.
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
}

impl<A, D> Orchestrator<A, D>
where
    A: Send + Sync + 'static,
    D: DeserializeOwned + Send + Sync + 'static,
{
    /// An orchestrator that keeps its state in `pool`, and passes `app` to every step.
    pub fn new(saga: Arc<Saga<A, D>>, pool: &PgPool, app: A, settings: Settings) -> Self {
        Self(Arc::new(Shared { saga, pool: pool.clone(), app, settings }))
    }

    /// Works until `stop`, through any outage. Then it lets the tries in flight end, and hands their sagas back.
    pub async fn run(&self, stop: CancellationToken) {
        let mut running = JoinSet::new();
        while !stop.is_cancelled() {
            while running.try_join_next().is_some() {}
            let room = self.0.settings.max_running - running.len();
            for claim in self.claim(room).await {
                running.spawn(work_on(self.0.clone(), claim, stop.clone()));
            }
            let full = running.len() == self.0.settings.max_running;
            tokio::select! {
                () = stop.cancelled() => {}
                () = self.0.saga.woken.notified(), if !full => {}
                () = sleep(POLL), if !full => {}
                Some(_) = running.join_next(), if full => {}
            }
        }
        while running.join_next().await.is_some() {}
    }

    async fn claim(&self, room: usize) -> Vec<Claim> {
        let Shared { saga, pool, settings, .. } = &*self.0;
        let claimed = async {
            anyhow::Ok(timeout(settings.try_timeout, store::claim(pool, saga.name, room, settings)).await??)
        };
        claimed.await.unwrap_or_else(|error| {
            warn!(saga = saga.name, %error, "could not look for sagas");
            Vec::new()
        })
    }
}

async fn work_on<A, D>(shared: Arc<Shared<A, D>>, mut claim: Claim, stop: CancellationToken)
where
    A: Send + Sync + 'static,
    D: DeserializeOwned + Send + Sync + 'static,
{
    let saga = shared.saga.clone();
    let cause: Cause = serde_json::from_value(claim.cause.take()).unwrap_or_default();
    let work = async {
        let span = info_span!("saga", saga = saga.name, id = %claim.id);
        drive::drive(&shared, claim, &stop).instrument(span).await
    };
    // A retry that is due before the next poll should not wait for it.
    if let Some(pause) = cause.scope(saga.name, work).await.filter(|pause| *pause < POLL) {
        tokio::spawn(async move {
            sleep(pause).await;
            saga.wake();
        });
    }
}
