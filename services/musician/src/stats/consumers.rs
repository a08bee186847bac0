//! Keeps a consumer running for each generation that is in use: the live one, and one that is being filled.

use std::collections::HashMap;
use std::time::Duration;

use runtime::Consumers;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::warn;

use super::projection::{self, Generation};
use crate::App;

/// How soon every replica joins a rebuild, and leaves a retired generation.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub async fn run(app: App, consumers: Consumers, stop: CancellationToken) {
    let mut running: HashMap<i32, DropGuard> = HashMap::new();
    let mut tasks = JoinSet::new();
    let follow = async {
        loop {
            let in_use =
                sqlx::query_as::<_, Generation>("select * from stats_generations where retired_at is null");
            match in_use.fetch_all(&app.db).await {
                Ok(in_use) => {
                    running.retain(|number, _| in_use.iter().any(|generation| generation.number == *number));
                    for generation in in_use {
                        running.entry(generation.number).or_insert_with(|| {
                            let retire = stop.child_token();
                            tasks.spawn(
                                consumers.clone().run(projection::inbox(&app, &generation), retire.clone()),
                            );
                            retire.drop_guard()
                        });
                    }
                }
                Err(error) => warn!(%error, "cannot read the statistics' generations"),
            }
            // A consumer that has panicked must end the service, as any other task would.
            if tasks.try_join_next().is_some_and(|ended| ended.is_err()) {
                return;
            }
            sleep(LOOK_EVERY).await;
        }
    };
    stop.run_until_cancelled(follow).await;
    drop(running);
    tasks.join_all().await;
}
