//! The worker on a paused clock, so every time here is exact.

use std::fs;
use std::future::{pending, ready};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use worker::Found::{More, Nothing, Some as Work};
use worker::{Found, WakeUp, Worker};

type Round = Result<Found, &'static str>;

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Has a deadline of 1,000 ms, and pauses of 10 to 80 ms.
fn worker() -> Worker {
    Worker::new("sweeper", ms(1000)).backing_off(ms(10), ms(80))
}

/// Runs `count` rounds, each given its number, and returns the millisecond at which each began.
async fn starts<R: Future<Output = Round>>(
    worker: Worker,
    count: usize,
    round: impl Fn(usize) -> R,
) -> Vec<u128> {
    let (stop, began, mut starts) = (CancellationToken::new(), Instant::now(), Vec::new());
    let running = worker.run(stop.clone(), || {
        starts.push(began.elapsed().as_millis());
        if starts.len() == count {
            stop.cancel();
        }
        round(starts.len() - 1)
    });
    timeout(Duration::from_secs(3600), running).await.expect("the worker ends");
    starts
}

async fn wake_at(milliseconds: u64, wake_up: &WakeUp) {
    sleep(ms(milliseconds)).await;
    wake_up.wake();
}

fn last_success(metrics: &PrometheusHandle) -> f64 {
    let page = metrics.render();
    let gauge = r#"worker_last_success_timestamp_seconds{worker="sweeper"} "#;
    page.lines().find_map(|line| line.strip_prefix(gauge)).expect("the gauge").parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_round_that_hangs_is_dropped_at_its_deadline_and_the_next_runs() {
    let held = tokio::sync::Mutex::new(());
    let round = async |number| {
        let _held = held.try_lock().expect("the round before has been dropped");
        if number == 0 { pending().await } else { Ok(Nothing) }
    };
    assert_eq!(starts(worker(), 2, round).await, [0, 1080]);
}

#[tokio::test(start_paused = true)]
async fn the_pause_doubles_while_there_is_no_work_and_work_shortens_it() {
    let found = [Nothing, Nothing, Nothing, Nothing, Nothing, Work, Nothing, More, Nothing, Nothing];
    let starts = starts(worker(), found.len(), |number| ready(Ok(found[number]))).await;
    let pauses: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(pauses, [10, 20, 40, 80, 80, 10, 20, 0, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_wake_up_ends_the_pause_and_the_next_pause_is_the_shortest() {
    let wake_up = WakeUp::default();
    let running = starts(worker().woken_by(&wake_up), 6, |_| ready(Ok(Nothing)));
    assert_eq!(tokio::join!(running, wake_at(75, &wake_up)).0, [0, 10, 30, 70, 75, 85]);
}

#[tokio::test(start_paused = true)]
async fn a_wake_up_during_a_round_is_not_lost() {
    let wake_up = WakeUp::default();
    let round = async |_| {
        wake_up.wake();
        Ok(Nothing)
    };
    assert_eq!(starts(worker().woken_by(&wake_up), 2, round).await, [0, 0]);
    assert_eq!(starts(worker().woken_by(&wake_up).wake_up_delay(ms(3)), 3, round).await, [0, 3, 6]);
}

#[tokio::test(start_paused = true)]
async fn a_wake_up_does_not_hurry_a_worker_that_fails() {
    let wake_up = WakeUp::default();
    let running = starts(worker().woken_by(&wake_up), 2, |_| ready(Err("no database")));
    assert_eq!(tokio::join!(running, wake_at(5, &wake_up)).0, [0, 80]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_neither_ends_the_worker_nor_floods_the_log() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let log = tracing_subscriber::fmt().with_ansi(false).with_writer(file.reopen().unwrap()).finish();
    let _log = tracing::subscriber::set_default(log);

    // It fails for 70 seconds.
    let round = |number| ready(if number < 70 { Err("no database") } else { Ok(Nothing) });
    assert_eq!(starts(worker().every(ms(1000)), 75, round).await.len(), 75);

    let log = fs::read_to_string(file.path()).unwrap();
    let lines: Vec<_> = log.lines().collect();
    assert_eq!(lines.len(), 4, "{log}");
    assert!(lines[..3].iter().all(|line| line.contains("no database") && line.contains("sweeper")), "{log}");
    assert!(lines[3].contains("succeeds again"), "{log}");
}

#[tokio::test(start_paused = true)]
async fn the_gauge_holds_the_time_of_the_last_success() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recorder = metrics::set_default_local_recorder(&recorder);
    let metrics = recorder.handle();

    let before = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let seen = std::cell::RefCell::new(Vec::new());
    let (seen_so_far, metrics) = (&seen, &metrics);
    starts(worker(), 4, |round| async move {
        seen_so_far.borrow_mut().push(last_success(metrics));
        match round {
            0 => Err("no database"),
            1 => Ok(Nothing),
            _ => pending().await,
        }
    })
    .await;

    let [at_first, after_failure, after_success, after_hang] = seen.take().try_into().unwrap();
    assert_eq!([at_first, after_failure], [0.0, 0.0]);
    assert!(after_success >= before);
    assert_eq!(after_hang, after_success);
    assert!(last_success(metrics).is_nan(), "a worker that has stopped is not stale");
}

#[tokio::test(start_paused = true)]
async fn a_stop_lets_the_round_finish_and_cuts_the_pause_short() {
    // A round takes 100 ms, and so the first stop comes during one, and the second during the pause after it.
    for (result, stop_at, ends_at) in [(Ok(Nothing), 50, 100), (Ok(Nothing), 150, 150), (Err("no"), 150, 150)]
    {
        let (stop, began) = (CancellationToken::new(), Instant::now());
        let running = worker().every(ms(5000)).run(stop.clone(), || async {
            sleep(ms(100)).await;
            result
        });
        tokio::join!(running, async {
            sleep(ms(stop_at)).await;
            stop.cancel();
        });
        assert_eq!(began.elapsed(), ms(ends_at));
    }
}
