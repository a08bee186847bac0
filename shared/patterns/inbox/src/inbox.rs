//! A consumer: which events it wants, and what it does when one fails.

use std::sync::Arc;
use std::time::Duration;

use events::Event;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaResult;
use serde::Serialize;
use sqlx::PgPool;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use worker::Worker;

use crate::dispatch::{self, Prepare};
use crate::failure::ATTEMPT_TIMEOUT;
use crate::{BatchHandler, Fetch, FetchedHandler, Handler, Lag, table};

/// Five attempts in 15 s. Attempts during an outage do not count, so what fails for this long is a bug or bad data.
const RETRY_DELAYS: [Duration; 4] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4), Duration::from_secs(8)];

/// How long a stop waits for the batches that are running. What is cut off rolls back, and is delivered again.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Old ids do no harm, so there is no hurry.
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

type Check = Arc<dyn Fn(&[u8]) -> anyhow::Result<()> + Send + Sync>;

/// Reads events from Kafka and gives each to its handler, to take effect once.
#[derive(Clone)]
pub struct Inbox<S> {
    pub(crate) name: String,
    pub(crate) pool: PgPool,
    pub(crate) kafka: ClientConfig,
    pub(crate) state: S,
    pub(crate) handlers: Vec<(Subscription, Prepare<S>)>,
    pub(crate) ordered: bool,
    pub(crate) is_outage: fn(&anyhow::Error) -> bool,
    pub(crate) check: Check,
    pub(crate) retry_delays: Vec<Duration>,
    /// Take a permit before using the pool.
    pub(crate) connections: Arc<Semaphore>,
    keep_ids_for: Option<Duration>,
}

/// A type of event that an inbox has a handler for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Subscription {
    /// Its [`Event::TYPE`].
    pub event_type: &'static str,
    /// Its [`Event::TOPIC`].
    pub topic: &'static str,
}

impl<S: Clone + Send + Sync + 'static> Inbox<S> {
    /// Replicas with the same `name` form one Kafka group and share the work. Handlers are given a clone of `state`.
    pub fn new(name: &str, pool: &PgPool, kafka: &ClientConfig, state: S) -> Self {
        Self {
            name: name.to_owned(),
            pool: pool.clone(),
            kafka: kafka.clone(),
            state,
            handlers: Vec::new(),
            ordered: true,
            is_outage: |_| false,
            check: Arc::new(|_| Ok(())),
            retry_delays: RETRY_DELAYS.to_vec(),
            // Half of the pool at most, so that working off a backlog does not starve requests.
            connections: Arc::new(Semaphore::new((pool.options().get_max_connections() as usize / 2).max(1))),
            keep_ids_for: None,
        }
    }

    /// Handles events of one type, one at a time.
    ///
    /// # Panics
    /// If the type has a handler already. The same goes for `on_batch` and `on_fetched`.
    pub fn on<E: Event>(self, handler: impl for<'a> Handler<'a, S, E>) -> Self {
        let prepare = dispatch::one_by_one(&self.name, handler);
        self.register::<E>(prepare)
    }

    /// Handles events of one type in sets, oldest first, with the repeats taken out.
    ///
    /// If the handler publishes in answer to one of them, it must do so in a [`events::DerivedIds::scope`] for that
    /// event. Otherwise handling the event again, after a restore, publishes under a new id.
    pub fn on_batch<E: Event>(self, handler: impl for<'a> BatchHandler<'a, S, E>) -> Self {
        self.register::<E>(dispatch::in_sets(handler))
    }

    /// Runs `fetch` before the transaction opens, so that no lock waits for another service, and passes
    /// its result to `handler`. `fetch` may run more than once for an event.
    pub fn on_fetched<E: Event, T: Send + 'static>(
        self,
        fetch: impl for<'a> Fetch<'a, S, E, T>,
        handler: impl for<'a> FetchedHandler<'a, S, E, T>,
    ) -> Self {
        let prepare = dispatch::after_fetching(&self.name, fetch, handler);
        self.register::<E>(prepare)
    }

    /// Says that order does not matter here, so an event that fails holds back no other.
    pub fn independent(mut self) -> Self {
        self.ordered = false;
        self
    }

    /// Says which errors are not the event's fault, and so use up no attempts. An outage of the database
    /// is known without this.
    pub fn outage_when(mut self, is_outage: fn(&anyhow::Error) -> bool) -> Self {
        self.is_outage = is_outage;
        self
    }

    /// Shows `check` each record's bytes before every attempt. Its error counts as the handler's.
    pub fn check_with(mut self, check: impl Fn(&[u8]) -> anyhow::Result<()> + Send + Sync + 'static) -> Self {
        self.check = Arc::new(check);
        self
    }

    /// Sets the wait before each retry. When they are used up, the event is a dead letter.
    /// The default is 1, 2, 4 and 8 seconds.
    pub fn retry_after(mut self, delays: &[Duration]) -> Self {
        self.retry_delays = delays.to_vec();
        self
    }

    /// Forgets an event this long after it was handled. That must be longer than the topics keep
    /// their events. The default is never to forget.
    pub fn keep_ids_for(mut self, age: Duration) -> Self {
        self.keep_ids_for = Some(age);
        self
    }

    /// The name of this consumer, and of its Kafka group.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it has handlers for.
    pub fn subscriptions(&self) -> Vec<Subscription> {
        self.handlers.iter().map(|(subscription, _)| *subscription).collect()
    }

    /// How far it is behind, on each of its topics.
    pub async fn lag(&self) -> KafkaResult<Vec<Lag>> {
        crate::lag(&self.kafka, &self.name, &self.topics()).await
    }

    /// Consumes until `stop`, through any outage of Kafka or the database. It can be run again afterwards.
    pub async fn run(&self, stop: CancellationToken) {
        let prune = async {
            if let Some(age) = self.keep_ids_for {
                let worker = self.worker("prune", ATTEMPT_TIMEOUT).every(PRUNE_EVERY.min(age));
                let pruning = worker.run(stop.clone(), || table::prune(&self.pool, &self.name, age));
                stop.run_until_cancelled(pruning).await;
            }
        };
        let replay = stop.run_until_cancelled(self.keep_replaying_readable(&stop));
        tokio::join!(self.consume(&stop), with_grace(&stop, self.keep_retrying(&stop)), replay, prune);
    }

    pub(crate) fn worker(&self, job: &str, deadline: Duration) -> Worker {
        Worker::new(format!("inbox-{}-{job}", self.name), deadline)
    }

    /// The topics that it reads.
    pub fn topics(&self) -> Vec<&'static str> {
        let mut topics: Vec<_> = self.handlers.iter().map(|(subscription, _)| subscription.topic).collect();
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    fn register<E: Event>(mut self, prepare: Prepare<S>) -> Self {
        let subscription = Subscription { event_type: E::TYPE, topic: E::TOPIC };
        assert!(!self.subscriptions().contains(&subscription), "{} has two handlers", E::TYPE);
        self.handlers.push((subscription, prepare));
        self
    }
}

/// Runs `work`, which should end by itself after `stop`. If it has not within [`STOP_GRACE`], it is dropped.
pub(crate) async fn with_grace(stop: &CancellationToken, work: impl Future<Output = ()>) {
    let grace = async {
        stop.cancelled().await;
        tokio::time::sleep(STOP_GRACE).await;
    };
    tokio::select! {
        () = work => {}
        () = grace => {}
    }
}
