//! Kills real processes in the middle of the two-phase commit. Locks and frozen processes hold it at each step.

use e2e::{Client, System, eventually};
use serde_json::{Value, json};
use sqlx::PgPool;

use super::traffic::Traffic;
use super::{podcasts_report, set, try_set};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    GiverPrepared,
    BothPrepared,
    Decided,
    GiverCommitted,
}

#[derive(Clone, Copy, Debug)]
enum Victim {
    Coordinator,
    Giver,
    Taker,
}

/// It must come before any other hand-over on its stack.
pub async fn a_hand_over_succeeds_although_its_pause_cannot_be_noted(system: &System) {
    let (admin, log) = (system.admin().await, system.database("strangler"));
    let forbid = "alter table slices add constraint no_note check (writes_held_ms is null)";
    sqlx::query(forbid).execute(&log).await.unwrap();
    let attempt = || try_set(&admin, "podcasts", "legacy");
    eventually(attempt, |reply| reply.status == 200 || reply.status == 500).await.expect(200);

    sqlx::query("alter table slices drop constraint no_note").execute(&log).await.unwrap();
    set(&admin, "podcasts", "service").await;
}

pub async fn a_kill_at_any_step_leaves_one_owner(system: &System) {
    let admin = system.admin().await;
    let traffic = Traffic::start(system, &system.sign_up("Ada").await).await;
    for (step, victim) in [
        (Step::GiverPrepared, Victim::Giver),
        (Step::BothPrepared, Victim::Coordinator),
        (Step::Decided, Victim::Coordinator),
        (Step::BothPrepared, Victim::Giver),
        (Step::GiverCommitted, Victim::Taker),
    ] {
        let before = one_owner(&admin).await["phase"].take();
        eventually(|| kill_at(system, &admin, step, victim), |was_reached| *was_reached).await;
        let after = one_owner(&admin).await["phase"].take();
        match (step, victim) {
            (Step::BothPrepared, Victim::Coordinator) => assert_eq!(after, before, "no decision means abort"),
            (Step::Decided | Step::GiverCommitted, _) => assert_ne!(after, before, "a decision stands"),
            _ => {}
        }
        assert_eq!(prepared(&system.database("strangler")).await, 0);
    }
    let failures = traffic.finish(system).await.failures;
    assert!(failures.iter().all(|(status, _)| *status > 500), "{failures:?}");
}

/// Returns false if the hand-over gave up before the step, as it may on a busy machine.
async fn kill_at(system: &System, admin: &Client, step: Step, victim: Victim) -> bool {
    let (giver, taker, phase) = match one_owner(admin).await["phase"].as_str() {
        Some("service") => ("podcasts", "monolith", "legacy"),
        _ => ("monolith", "podcasts", "service"),
    };
    let log = system.database("strangler");
    let (held, lock, sides) = match step {
        Step::GiverPrepared => (taker, "select from handover_slices where name = 'podcasts' for update", 1),
        _ => ("strangler", "lock handover_decisions in exclusive mode", 2),
    };
    let mut hold = system.database(held).begin().await.unwrap();
    sqlx::query(lock).execute(&mut *hold).await.unwrap();
    let request = admin.put("/admin/strangler/podcasts").json(json!({ "phase": phase })).once();
    let attempt = tokio::spawn(request.into_future());
    let look = || async { (prepared(&log).await, attempt.is_finished()) };
    if eventually(look, |(count, has_ended)| *count == sides || *has_ended).await.1 {
        return false;
    }

    let frozen =
        [(Step::Decided, giver), (Step::GiverCommitted, taker)].into_iter().find(|(at, _)| *at == step);
    let mut hold = Some(hold);
    if let Some((_, side)) = frozen {
        system.pause(side).await;
        hold.take().unwrap().rollback().await.unwrap();
        let stored = || sqlx::query_scalar::<_, String>("select phase from slices where name = 'podcasts'");
        let look = || async { (stored().fetch_one(&log).await.unwrap() == phase, attempt.is_finished()) };
        if !eventually(look, |(is_decided, has_ended)| *is_decided || *has_ended).await.0 {
            system.resume(side).await;
            return false;
        }
    }
    if step == Step::GiverCommitted {
        eventually(|| prepared(&log), |count| *count == 1).await;
    }

    let victim = match victim {
        Victim::Coordinator => "strangler",
        Victim::Giver => giver,
        Victim::Taker => taker,
    };
    system.kill(victim).await;
    if (step, victim) == (Step::BothPrepared, "strangler") {
        let side = system.internal(giver);
        let is_shown = async || side.get("/metrics").await.text().contains("podcasts_in_doubt 1");
        // On a busy machine, the coordinator may have given up just before its death.
        eventually(|| async { is_shown().await || prepared(&log).await < sides }, |holds| *holds).await;
    }
    drop(hold);
    if let Some((_, side)) = frozen.filter(|(_, side)| *side != victim) {
        system.resume(side).await;
    }
    attempt.await.unwrap();
    system.start(victim).await;
    true
}

/// Waits until the phase and both sides agree on who owns the slice.
async fn one_owner(admin: &Client) -> Value {
    eventually(
        || podcasts_report(admin),
        |report| {
            let (owner, follower) =
                if report["phase"] == "service" { ("service", "monolith") } else { ("monolith", "service") };
            report[owner]["role"] == "owner" && report[follower]["role"] == "follower"
        },
    )
    .await
}

/// In all the databases of the server.
async fn prepared(db: &PgPool) -> i64 {
    sqlx::query_scalar("select count(*) from pg_prepared_xacts").fetch_one(db).await.unwrap()
}
