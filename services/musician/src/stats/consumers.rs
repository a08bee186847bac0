//! Keeps a consumer running for each generation that is in use: the live one, and one that is being filled.

use std::collections::HashMap;
use std::time::Duration;

use runtime::Consumers;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};
use worker::Worker;

use super::projection::{self, Generation};
use crate::App;

/// How soon every replica joins a rebuild, and leaves a retired generation.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const LOOK_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Running {
    /// Dropping a generation's guard stops its consumer.
    generations: HashMap<i32, DropGuard>,
    tasks: JoinSet<()>,
}

pub async fn run(app: App, consumers: Consumers, stop: CancellationToken) {
    let (running, stop) = (Mutex::new(Running::default()), stop.child_token());
    let round = || async {
        let Running { generations, tasks } = &mut *running.lock().await;
        // A consumer that has panicked must end the service, as any other task would.
        if tasks.try_join_next().is_some_and(|ended| ended.is_err()) {
            stop.cancel();
        }
        let in_use: Vec<Generation> =
            sqlx::query_as("select * from stats_generations where retired_at is null")
                .fetch_all(&app.db)
                .await?;
        generations.retain(|number, _| in_use.iter().any(|generation| generation.number == *number));
        for generation in in_use {
            generations.entry(generation.number).or_insert_with(|| {
                let retire = stop.child_token();
                tasks.spawn(consumers.clone().run(projection::inbox(&app, &generation), retire.clone()));
                retire.drop_guard()
            });
        }
        anyhow::Ok(())
    };
    let worker = Worker::new("follow-generations", LOOK_DEADLINE).every(LOOK_EVERY);
    stop.run_until_cancelled(worker.run(stop.clone(), round)).await;
    running.into_inner().tasks.join_all().await;
}
