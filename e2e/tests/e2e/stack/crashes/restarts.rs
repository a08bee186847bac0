//! What comes back after a crash, a `down` and a hard kill.

use std::fs;
use std::path::Path;
use std::process::Command;

use e2e::{System, User, eventually, id};
use serde_json::{Value, json};

use super::Audience;

async fn up_again(system: &System) {
    let port = system.gateway().rsplit(':').next().unwrap();
    system.pymusic(&["up", "--detach", "--base-port", port]).await;
}

fn kill_hard(process: &str) {
    assert!(Command::new("kill").args(["-9", process]).status().unwrap().success());
}

/// Those of the processes that the stack began with which still run.
async fn survivors(system: &System) -> usize {
    let ids = system.about["processes"].as_object().unwrap().values().flat_map(|ids| ids.as_array().unwrap());
    let ids = ids.map(Value::to_string).collect::<Vec<_>>().join(",");
    let states = Command::new("ps").args(["-o", "stat=", "-p", &ids]).output().unwrap().stdout;
    String::from_utf8_lossy(&states).lines().filter(|state| !state.starts_with('Z')).count()
}

#[tokio::test]
async fn a_crashed_replica_comes_back_and_a_killed_one_stays_down() {
    let system = System::exclusive().await;
    system.kill("podcasts.2").await;
    let crashing = system.status()["processes"]["podcasts"][0].clone();

    kill_hard(&crashing.to_string());

    let podcasts = || async { system.status()["processes"]["podcasts"].as_array().unwrap().clone() };
    let running = eventually(podcasts, |ids| !ids.is_empty() && ids[0] != crashing).await;
    assert_eq!(running.len(), 1);
    let shows = || system.anonymous().get("/podcasts-svc/shows").into_future();
    eventually(shows, |reply| reply.status == 200).await;
}

#[tokio::test]
async fn everything_survives_down_and_up() {
    let system = System::private(&[], &[]).await;
    let audience = Audience::gather(&system).await;
    let user = &audience.follower;
    user.top_up(5000).await;
    let playlist = id(&user.post("/playlists", json!({ "name": "Mornings" })).await.expect(201));
    let handled = audience.publish().await;
    audience.hears_once_of(&system, &handled).await;
    system.pymusic(&["kill", "notifications"]).await;
    let in_kafka = audience.publish().await;
    system.faults("podcasts", json!({ "pause_relay": true })).await;
    let in_the_outbox = audience.publish().await;

    system.pymusic(&["down"]).await;
    assert_eq!(survivors(&system).await, 0);
    up_again(&system).await;

    assert_eq!(system.status()["admin"], system.about["admin"]);
    assert_eq!(user.balance().await, 5000);
    user.get(&format!("/playlists/{playlist}")).await.expect(200);
    user.post("/auth/login", json!({ "email": user.email, "password": User::PASSWORD })).await.expect(200);
    for episode in [handled, in_kafka, in_the_outbox] {
        audience.hears_once_of(&system, &episode).await;
    }
}

#[tokio::test]
async fn a_start_after_a_hard_kill_recovers_and_repeats_no_sample() {
    let system = System::private(&[], &[]).await;
    let dir = Path::new(system.about["dir"].as_str().unwrap());
    let sample = async || {
        let visitor = system.anonymous();
        let lists = ["/musician-svc/artists", "/musician-svc/releases", "/podcasts-svc/shows"];
        futures::future::join_all(lists.map(async |path| visitor.list(path).await.len())).await
    };
    assert_eq!(sample().await, [3, 3, 2]);
    let audience = Audience::gather(&system).await;
    let episode = audience.publish().await;
    // As if the kill had come before the first start could note that the sample was in.
    fs::remove_file(dir.join("sample-loaded")).unwrap();

    kill_hard(&fs::read_to_string(dir.join("supervisor.lock")).unwrap());
    up_again(&system).await;

    assert_eq!(survivors(&system).await, 0);
    assert!(dir.join("sample-loaded").exists());
    assert_eq!(sample().await, [3, 3, 3], "the sample, and the audience's show");
    audience.hears_once_of(&system, &episode).await;
}

#[tokio::test]
async fn three_brokers_go_on_without_one() {
    let system = System::private(&["--brokers", "3", "--no-demo"], &[]).await;
    let audience = Audience::gather(&system).await;
    audience.hears_once_of(&system, &audience.publish().await).await;

    system.pymusic(&["kill", "kafka.1"]).await;

    audience.hears_once_of(&system, &audience.publish().await).await;
}
