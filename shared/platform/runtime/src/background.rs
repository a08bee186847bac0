//! Work that runs beside the listeners, for as long as the service does.

use std::fmt::Display;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use worker::Worker;

use crate::Service;

/// Twice PostgreSQL's `statement_timeout`, so that a slow query ends with the server's own error.
const ROUND_DEADLINE: Duration = Duration::from_secs(60);

impl Service {
    /// Runs `work` once. It must return when its token is cancelled, and not before.
    pub fn task<W>(&mut self, work: impl FnOnce(CancellationToken) -> W)
    where
        W: Future<Output = ()> + Send + 'static,
    {
        self.tasks.push(Box::pin(work(self.stopping())));
    }

    /// Runs `round` again and again, with a pause between. A round may take a minute, or as long as the pause.
    /// Every replica does so, and a stop drops the round, so it must be safe to repeat.
    pub fn every<A, R, E>(
        &mut self,
        name: &str,
        pause: Duration,
        app: A,
        round: impl Fn(A) -> R + Send + 'static,
    ) where
        A: Clone + Send + 'static,
        R: Future<Output = Result<(), E>> + Send + 'static,
        E: Display + Send + 'static,
    {
        let worker = Worker::new(name, ROUND_DEADLINE.max(pause)).every(pause);
        self.task(async move |stop| {
            stop.run_until_cancelled(worker.run(stop.clone(), move || round(app.clone()))).await;
        });
    }
}
