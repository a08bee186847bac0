//! `pymusic tour` passes, and leaves the stack as it found it.

use e2e::System;
use serde_json::{Value, json};

/// What a tour changes: processes, switches, phases, shows and dead letters.
async fn state(system: &System) -> Value {
    system.settled().await;
    let admin = system.admin().await;
    let status = admin.get("/admin/status").await.expect(200);
    let replicas =
        status["services"].as_array().unwrap().iter().flat_map(|own| own["replicas"].as_array().unwrap());
    let faults: Vec<_> = replicas.filter_map(|replica| replica["faults"].as_object()).flatten().collect();
    let is_on = |value: &Value| ![json!(null), json!(false), json!(0)].contains(value);
    let about = system.status();
    let running = about["processes"].as_object().unwrap().values().flat_map(|ids| ids.as_array().unwrap());
    let slices = admin.list("/admin/strangler").await;
    json!({
        "running": running.count(),
        "paused": about["paused"],
        "faults": faults.iter().filter(|(_, value)| is_on(value)).collect::<Vec<_>>(),
        "phases": slices.iter().map(|slice| &slice["phase"]).collect::<Vec<_>>(),
        "newest_show": admin.get("/podcasts-svc/shows?limit=1").await.expect(200)["items"][0]["id"],
        "dead_letters": status["dead_letters"],
    })
}

#[tokio::test]
async fn the_whole_tour_passes_with_switches_alone_and_names_files_that_exist() {
    let system = System::exclusive().await;
    let before = state(&system).await;

    let tour = system.pymusic(&["tour", "--switches"]).await;
    assert!(tour.contains("7/7") && tour.contains("$ curl") && !tour.contains("$ pymusic"), "{tour}");
    assert_eq!(state(&system).await, before);

    let sources: Vec<_> = tour.lines().filter_map(|line| line.strip_prefix("Source: ")).collect();
    assert_eq!(sources.len(), 7);
    for file in sources.iter().flat_map(|files| files.split(", ")) {
        assert!(crate::root().join(file).is_file(), "{file} has moved");
    }
}

mod crashes {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    /// The other steps run the same either way.
    #[tokio::test]
    async fn the_steps_that_kill_and_freeze_processes_pass() {
        let system = System::exclusive().await;
        let before = state(&system).await;

        let tour = system.pymusic(&["tour", "breaker", "outbox"]).await;
        assert!(tour.contains("$ pymusic kill kafka") && tour.contains("$ pymusic pause podcasts"), "{tour}");
        assert_eq!(state(&system).await, before);
    }

    #[tokio::test]
    async fn ctrl_c_while_a_service_is_frozen_leaves_the_stack_healthy() {
        let system = System::exclusive().await;
        let before = state(&system).await;

        let mut command = system.command(&["tour", "breaker"]);
        let mut tour = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(tour.stdout.take().unwrap()).lines().map_while(Result::ok);
        assert!(lines.any(|line| line.contains("is paused")));
        assert!(Command::new("kill").args(["-INT", &tour.id().to_string()]).status().unwrap().success());

        let ended = tour.wait_with_output().unwrap();
        let complaint = String::from_utf8_lossy(&ended.stderr);
        assert!(ended.status.code() == Some(1) && complaint.contains("interrupted"), "{ended:?}");
        assert_eq!(state(&system).await, before);
    }
}
