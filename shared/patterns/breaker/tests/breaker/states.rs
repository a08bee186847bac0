//! Each change of state, one story at a time.

use std::future::{pending, ready};
use std::time::Duration;

use breaker::{Breaker, FailureRate, Refused, Settings, State};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::time::{advance, timeout};
use tower::{BoxError, Layer, ServiceExt, service_fn};

const SECOND: Duration = Duration::from_secs(1);

fn breaker() -> Breaker {
    Breaker::new("mock", Settings { probes: 1, ..Settings::default() })
}

async fn answer(breaker: &Breaker, status: u16) -> Result<u16, Refused> {
    breaker.call(ready(status), |status| *status >= 500).await
}

async fn fail(breaker: &Breaker, times: usize) {
    for _ in 0..times {
        assert_eq!(answer(breaker, 500).await, Ok(500));
    }
}

async fn half_open() -> Breaker {
    let breaker = breaker();
    fail(&breaker, 5).await;
    advance(Settings::default().pause).await;
    assert_eq!(breaker.state(), State::HalfOpen);
    breaker
}

#[tokio::test(start_paused = true)]
async fn only_the_fifth_failure_within_one_window_opens_it() {
    let (breaker, other) = (breaker(), breaker());
    for status in [400, 404].repeat(10) {
        assert_eq!(answer(&breaker, status).await, Ok(status));
    }
    fail(&breaker, 4).await;
    advance(Settings::default().window).await;
    fail(&breaker, 4).await;
    assert_eq!(breaker.state(), State::Closed);

    fail(&breaker, 1).await;

    assert_eq!(breaker.state(), State::Open);
    assert_eq!(answer(&other, 200).await, Ok(200));
}

#[tokio::test(start_paused = true)]
async fn a_rate_lets_a_busy_caller_fail_often_and_opens_when_most_recent_calls_fail() {
    let failure_rate = Some(FailureRate { percent: 50, min_calls: 20 });
    let breaker = Breaker::new("mock", Settings { failure_rate, ..Settings::default() });
    // 100 calls a second for ten minutes, of which one in ten fails.
    for call in 0..60_000 {
        answer(&breaker, if call % 10 == 0 { 500 } else { 200 }).await.unwrap();
        advance(SECOND / 100).await;
    }

    let outage = tokio::time::Instant::now();
    while answer(&breaker, 500).await.is_ok() {
        advance(SECOND / 100).await;
    }

    // Four ninths of a window that holds the last 27 to 30 s.
    assert!((12..14).contains(&outage.elapsed().as_secs()), "{:?}", outage.elapsed());
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_starts_no_call_and_says_when_to_come_back() {
    let breaker = breaker();
    fail(&breaker, 5).await;
    advance(2 * SECOND).await;

    let refused = breaker.call(async { panic!("the call was started") }, |_: &()| false).await;

    assert_eq!(refused, Err(Refused::Open { retry_after: 3 * SECOND }));
}

#[tokio::test(start_paused = true)]
async fn a_hanging_trial_keeps_others_out_and_frees_its_permit_when_dropped() {
    let breaker = half_open().await;
    let mut trial = Box::pin(breaker.call(pending::<()>(), |_| false));
    assert!(timeout(60 * SECOND, &mut trial).await.is_err());
    for _ in 0..20 {
        assert!(matches!(answer(&breaker, 200).await, Err(Refused::Open { .. })));
    }

    drop(trial);

    assert_eq!(breaker.state(), State::HalfOpen);
    assert_eq!(answer(&breaker, 200).await, Ok(200));
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_failed_trial_opens_it_for_a_whole_new_pause() {
    let breaker = half_open().await;
    fail(&breaker, 1).await;
    assert_eq!(answer(&breaker, 200).await, Err(Refused::Open { retry_after: Settings::default().pause }));
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_from_before_the_outage_decides_nothing() {
    let breaker = breaker();
    let (slow_success, slow_failure) = (breaker.admit().unwrap(), breaker.admit().unwrap());
    fail(&breaker, 5).await;
    advance(Settings::default().pause).await;
    assert_eq!(breaker.state(), State::HalfOpen);

    slow_success.succeeded();
    slow_failure.failed();

    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn calls_past_the_cap_are_refused_without_opening_it() {
    let breaker = Breaker::new("mock", Settings { max_in_flight: 1, ..Settings::default() });
    let running = breaker.admit().unwrap();
    for _ in 0..20 {
        assert_eq!(answer(&breaker, 200).await, Err(Refused::Full));
    }
    running.succeeded();
    assert_eq!(answer(&breaker, 200).await, Ok(200));
}

#[tokio::test(start_paused = true)]
async fn the_layer_passes_answers_on_until_the_breaker_opens() {
    let layer = breaker().layer(|reply: &Result<u16, BoxError>| !matches!(reply, Ok(..500)));
    let service = layer.layer(service_fn(|status: u16| ready(Ok::<_, BoxError>(status))));
    for _ in 0..5 {
        assert_eq!(service.clone().oneshot(503).await.unwrap(), 503);
    }
    assert!(service.oneshot(200).await.unwrap_err().is::<Refused>());
}

#[tokio::test(start_paused = true)]
async fn the_gauge_follows_the_state() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let shows =
        |value| recorder.handle().render().contains(&format!("breaker_state{{breaker=\"mock\"}} {value}"));

    let breaker = half_open().await;
    assert!(shows(1));
    fail(&breaker, 1).await;
    assert!(shows(2));
    advance(Settings::default().pause).await;
    answer(&breaker, 200).await.unwrap();
    assert!(shows(0));
}
