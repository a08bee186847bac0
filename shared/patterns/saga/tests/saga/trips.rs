//! The saga under test, and an agency that runs it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use events::Cause;
use saga::{Orchestrator, Outcome, Report, Saga, Settings, State, StepError, StepResult, Tx};
use serde::{Deserialize, Serialize};
use testkit::{Database, eventually};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::world::{Fault, World};

/// No step times out, however slow the machine.
pub const PATIENT: Settings = Settings {
    step_deadline: Duration::from_secs(600),
    try_timeout: Duration::from_secs(2),
    max_running: 64,
};
/// For tests that wait for a deadline.
pub const HASTY: Settings = Settings { step_deadline: Duration::from_secs(6), ..PATIENT };

pub type Trips = Saga<World, Trip>;

#[derive(Serialize, Deserialize)]
pub struct Trip {
    pub id: Uuid,
}

pub fn trips() -> Trips {
    (Saga::new("trip").local_step("hold", hold).local_undo(free))
        .step("pay", pay)
        .undo(refund)
        .step("book", book)
        .undo(cancel)
        .finish(conclude)
}

/// The table has no key, so a local step that ran twice would show.
pub async fn hold(tx: &mut Tx, world: &World, trip: &Trip) -> StepResult {
    sqlx::query("insert into seats values ($1, 1)").bind(trip.id).execute(&mut **tx).await?;
    let refused = world.call(trip.id, "hold", |_, refuse| refuse).await?;
    if refused { Err(StepError::Refused("hold_refused".to_owned())) } else { Ok(()) }
}

pub async fn free(tx: &mut Tx, world: &World, trip: &Trip) -> Result<()> {
    sqlx::query("insert into seats values ($1, -1)").bind(trip.id).execute(&mut **tx).await?;
    world.call(trip.id, "free", |_, _| ()).await
}

pub async fn pay(world: &World, trip: &Trip) -> StepResult {
    world.run(trip.id, "pay").await
}

pub async fn refund(world: &World, trip: &Trip) -> Result<()> {
    world.undo(trip.id, "refund", "pay").await
}

pub async fn book(world: &World, trip: &Trip) -> StepResult {
    world.run(trip.id, "book").await
}

pub async fn cancel(world: &World, trip: &Trip) -> Result<()> {
    world.undo(trip.id, "cancel", "book").await
}

pub async fn conclude(tx: &mut Tx, world: &World, trip: &Trip, outcome: Outcome) -> Result<()> {
    let outcome = match outcome {
        Outcome::Completed => "completed".to_owned(),
        Outcome::Undone { reason } => reason,
    };
    let insert = sqlx::query("insert into outcomes values ($1, $2, $3)");
    insert.bind(trip.id).bind(outcome).bind(Cause::current().correlation_id).execute(&mut **tx).await?;
    world.call(trip.id, "conclude", |_, _| ()).await
}

pub struct Agency {
    pub db: Database,
    pub world: World,
    pub saga: Arc<Trips>,
}

pub struct Replica {
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Replica {
    /// Ends it wherever it is, with no chance to save anything.
    pub async fn kill(self) {
        self.task.abort();
        self.task.await.unwrap_err();
    }

    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }

    pub fn run(orchestrator: Orchestrator<World, Trip>) -> Self {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        Self {
            stop,
            task: AbortOnDropHandle::new(tokio::spawn(async move { orchestrator.run(stopped).await })),
        }
    }
}

impl Agency {
    pub async fn open() -> Self {
        let db = Database::new().await;
        saga::migrate(&db.pool).await.unwrap();
        let tables = "create table seats (trip uuid, change int); create table outcomes (trip uuid, outcome text, request text)";
        sqlx::raw_sql(tables).execute(&db.pool).await.unwrap();
        Self { db, world: World::default(), saga: Arc::new(trips()) }
    }

    pub fn replica(&self, settings: Settings) -> Replica {
        Replica::run(Orchestrator::new(self.saga.clone(), &self.db.pool, self.world.clone(), settings))
    }

    pub async fn start(&self, faults: &[(&'static str, Fault)]) -> Uuid {
        let id = Uuid::now_v7();
        for (action, fault) in faults {
            self.world.inject(id, action, *fault);
        }
        let mut tx = self.db.pool.begin().await.unwrap();
        self.saga.start(&mut tx, id, &Trip { id }).await.unwrap();
        tx.commit().await.unwrap();
        self.saga.wake();
        id
    }

    pub async fn report(&self, id: Uuid) -> Report {
        saga::find(&self.db.pool, &[id]).await.unwrap().remove(0)
    }

    pub async fn wait_for(&self, id: Uuid, state: State) -> Report {
        eventually(|| self.report(id), |report| report.state == state).await
    }

    /// Waits for a trip's end, checks that all of it or none of it is in effect, and returns its outcome.
    pub async fn outcome(&self, id: Uuid) -> String {
        let ended = |report: &Report| matches!(report.state, State::Completed | State::Undone);
        let completed = eventually(|| self.report(id), ended).await.state == State::Completed;
        let (seats, outcomes): (i64, Vec<String>) = sqlx::query_as(
            "select coalesce(sum(change), 0), array(select outcome from outcomes where trip = $1)
             from seats where trip = $1",
        )
        .bind(id)
        .fetch_one(&self.db.pool)
        .await
        .unwrap();
        let effects = (seats, self.world.in_effect(id, "pay"), self.world.in_effect(id, "book"));
        assert_eq!(effects, (i64::from(completed), completed, completed), "{:?}", self.world.calls(id));
        let [outcome] = <[String; 1]>::try_from(outcomes).expect("one outcome");
        assert_eq!(outcome == "completed", completed);
        outcome
    }

    pub async fn history(&self, id: Uuid) -> Vec<String> {
        let history = self.report(id).await.history;
        assert!(history.is_sorted_by_key(|entry| entry.at));
        history.iter().map(|entry| format!("{:?} {} {:?}", entry.action, entry.step, entry.outcome)).collect()
    }
}
