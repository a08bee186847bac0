use std::time::Duration;

use breaker::Bulkhead;
use tokio::time::Instant;

#[tokio::test(start_paused = true)]
async fn a_full_bulkhead_refuses_after_its_longest_wait() {
    for longest_wait in [Duration::ZERO, Duration::from_secs(3)] {
        let imports = Bulkhead::new("imports", 2, longest_wait);
        let _running = (imports.enter().await.unwrap(), imports.enter().await.unwrap());
        let started = Instant::now();
        let full = imports.enter().await.unwrap_err();
        assert_eq!(started.elapsed(), longest_wait);
        assert_eq!(full.to_string(), "Too many imports are running. Try again soon.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_caller_gets_the_permit_that_is_dropped() {
    static IMPORTS: Bulkhead = Bulkhead::new("imports", 1, Duration::from_secs(3));
    let running = IMPORTS.enter().await.unwrap();
    let (waiting, ()) = tokio::join!(biased; IMPORTS.enter(), async { drop(running) });
    assert!(waiting.is_ok());
}

#[tokio::test]
async fn a_permit_in_a_blocking_task_is_held_until_the_task_ends() {
    let hashes = Bulkhead::new("hashes", 1, Duration::ZERO);
    let permit = hashes.enter().await.unwrap();
    let (finish, finished) = std::sync::mpsc::channel();
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        finished.recv().unwrap()
    });
    assert!(hashes.enter().await.is_err());
    finish.send(()).unwrap();
    task.await.unwrap();
    assert!(hashes.enter().await.is_ok());
}
