//! Clients that never stop writing, and a watcher that looks for a moment with two owners.

use std::collections::BTreeMap;
use std::time::Duration;

use handover::{Error, Slice};
use sqlx::{PgExecutor, PgPool};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::world::{SLICE, World, put};

/// Keeps the clients from using up the machine.
const PACE: Duration = Duration::from_millis(5);

pub struct Traffic {
    stop: CancellationToken,
    tasks: JoinSet<Outcome>,
}

#[derive(Default)]
pub struct Outcome {
    /// The last text that was acknowledged for each note.
    pub written: BTreeMap<Uuid, String>,
    pub refusals: usize,
}

impl Traffic {
    pub fn start(world: &World, writers: usize) -> Self {
        let (stop, mut tasks) = (CancellationToken::new(), JoinSet::new());
        for _ in 0..writers {
            tasks.spawn(write([world.old.slice.clone(), world.new.slice.clone()], stop.clone()));
        }
        tasks.spawn(watch(world.old.db.clone(), world.new.db.clone(), stop.clone()));
        Self { stop, tasks }
    }

    /// Checks that both sides hold every acknowledged write.
    pub async fn finish(self, world: &World) -> Outcome {
        self.stop.cancel();
        let mut all = Outcome::default();
        for outcome in self.tasks.join_all().await {
            all.written.extend(outcome.written);
            all.refusals += outcome.refusals;
        }
        let notes = world.alike().await;
        assert!(!all.written.is_empty());
        for (id, body) in &all.written {
            assert_eq!(notes.get(id), Some(body), "an acknowledged write is lost");
        }
        all
    }
}

/// Adds a note and edits it twice, over and over, at whichever side takes the write.
async fn write(sides: [Slice; 2], stop: CancellationToken) -> Outcome {
    let (mut outcome, mut id, mut side) = (Outcome::default(), Uuid::nil(), 0);
    for turn in 0.. {
        if turn % 3 == 0 {
            id = Uuid::new_v4();
        }
        match sides[side].begin().await {
            Ok(mut tx) => {
                put(&mut *tx, id, &format!("turn {turn}")).await.unwrap();
                tx.commit().await.unwrap();
                outcome.written.insert(id, format!("turn {turn}"));
            }
            Err(Error::NotOwner(_)) => side = 1 - side,
            Err(_) => outcome.refusals += 1,
        }
        if stop.is_cancelled() && !outcome.written.is_empty() {
            break;
        }
        sleep(PACE).await;
    }
    outcome
}

/// The guard holds until its transaction ends, so two open transactions that both pass it are two owners.
async fn watch(old: PgPool, new: PgPool, stop: CancellationToken) -> Outcome {
    while !stop.is_cancelled() {
        let mut tx = old.begin().await.unwrap();
        assert!(!(may_write(&mut *tx).await && may_write(&new).await), "both sides take writes");
        tx.rollback().await.unwrap();
        sleep(PACE).await;
    }
    Outcome::default()
}

pub async fn may_write(db: impl PgExecutor<'_>) -> bool {
    sqlx::query_scalar("select handover_guard($1) is true").bind(SLICE).fetch_one(db).await.unwrap()
}
