//! What is tried again, what is not, and what counts against a replica.

use std::time::Duration;

use breaker::{Refused, State};
use futures::FutureExt;
use proxy::{Error, Settings, Upstream};
use tokio::join;

use crate::wire::{Mock, OK, Wire, dead_address, long_timeouts, request, within_a_minute};

/// One failure opens the breaker, and it stays open.
pub fn open_on_first_failure() -> Settings {
    let breaker = breaker::Settings { failures: 1, pause: Duration::from_secs(600), ..Default::default() };
    Settings { breaker, ..long_timeouts() }
}

pub fn states(upstream: &Upstream) -> Vec<State> {
    upstream.states().map(|(_, state)| state).collect()
}

/// The mock's end of a connection that the proxy has used once and kept.
async fn kept_connection(mock: &Mock, upstream: &Upstream) -> Wire {
    let serve = async {
        let mut server = mock.accept().await;
        server.answer(OK).await;
        server
    };
    join!(upstream.forward(request("GET", "")), serve).1
}

#[tokio::test]
async fn a_get_that_meets_a_closing_connection_is_sent_again() {
    let mock = Mock::start().await;
    let upstream = mock.upstream(open_on_first_failure());
    let mut kept = kept_connection(&mock, &upstream).await;

    let (reply, _) = join!(upstream.forward(request("GET", "")), async {
        kept.head().await;
        drop(kept);
        mock.accept().await.answer(OK).await
    });

    assert_eq!(reply.unwrap().status(), 200);
    assert_eq!(states(&upstream), [State::Closed]);
}

#[tokio::test]
async fn a_post_that_may_have_arrived_is_never_sent_again() {
    let mock = Mock::start().await;
    let upstream = Upstream::new(
        "mock",
        [&mock.address; 2],
        Settings { timeout: Duration::from_secs(5), ..long_timeouts() },
    );
    let upstream = upstream.unwrap();
    let (mut kept, _other) =
        (kept_connection(&mock, &upstream).await, kept_connection(&mock, &upstream).await);

    let (reply, _) = join!(upstream.forward(request("POST", "pay")), async move { kept.until("pay").await });

    assert!(matches!(reply, Err(Error::Broken(_))), "{reply:?}");
    assert!(mock.accept().now_or_never().is_none());
}

#[tokio::test]
async fn a_streamed_post_goes_to_the_next_replica_when_nothing_was_sent() {
    let ((dead, _port), mock) = (dead_address(), Mock::start().await);
    let upstream = Upstream::new("mock", [&dead, &mock.address], open_on_first_failure()).unwrap();
    let mut client = Wire::through(&upstream).await;

    client.say("POST / HTTP/1.1\r\nhost: front\r\ncontent-length: 3\r\n\r\npay").await;
    let mut server = mock.accept().await;
    server.until("pay").await;
    server.say(OK).await;

    assert_eq!(client.status().await, 200);
    assert_eq!(states(&upstream), [State::Open, State::Closed]);
}

#[tokio::test]
async fn replicas_take_turns_and_their_own_errors_do_not_count() {
    let mocks = [Mock::start().await, Mock::start().await];
    let upstream =
        Upstream::new("mock", mocks.iter().map(|mock| &mock.address), open_on_first_failure()).unwrap();
    for mock in mocks.iter().cycle().take(6) {
        let failing = "HTTP/1.1 503 Busy\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
        let (reply, _) =
            join!(upstream.forward(request("GET", "")), async { mock.accept().await.answer(failing).await });
        assert_eq!(reply.unwrap().status(), 503);
    }
    assert_eq!(states(&upstream), [State::Closed; 2]);
}

#[tokio::test]
async fn a_dead_upstream_gives_502_and_then_503_with_a_wait() {
    let (dead, _port) = dead_address();
    let upstream = Upstream::new("mock", [dead], open_on_first_failure()).unwrap();

    let first = upstream.forward(request("GET", "")).await.unwrap_err();
    let second = upstream.forward(request("GET", "")).await.unwrap_err();

    assert_eq!((first.status().as_u16(), first.retry_after()), (502, None));
    assert_eq!(second.status(), 503);
    assert!(second.retry_after().unwrap() > Duration::from_secs(500));
}

#[tokio::test]
async fn silence_gives_504_closes_the_connection_and_counts() {
    let mock = Mock::start().await;
    let upstream = mock.upstream(Settings { timeout: Duration::from_millis(200), ..open_on_first_failure() });

    let error = upstream.forward(request("GET", "")).await.unwrap_err();

    assert_eq!(error.status(), 504);
    assert_eq!(states(&upstream), [State::Open]);
    let mut server = mock.accept().await;
    server.head().await;
    assert!(server.is_closed().await);
}

#[tokio::test]
async fn the_cap_counts_requests_that_wait_for_headers_and_not_open_streams() {
    let mock = Mock::start().await;
    let breaker = breaker::Settings { max_in_flight: 1, ..Default::default() };
    let upstream = mock.upstream(Settings { breaker, ..long_timeouts() });
    let mut client = Wire::through(&upstream).await;
    client.say("GET / HTTP/1.1\r\nhost: front\r\n\r\n").await;
    let mut server = mock.accept().await;
    assert!(matches!(upstream.forward(request("GET", "")).await, Err(Error::Refused(Refused::Full))));

    server.answer("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n").await;
    assert_eq!(client.status().await, 200);

    let (reply, _) =
        join!(upstream.forward(request("GET", "")), async { mock.accept().await.answer(OK).await });
    assert_eq!(reply.unwrap().status(), 200);
}

#[tokio::test]
async fn one_request_can_have_a_timeout_of_its_own() {
    let mock = Mock::start().await;
    let upstream = mock.upstream(Settings { timeout: Duration::from_secs(600), ..long_timeouts() });

    let reply = upstream.forward_with_timeout(request("GET", ""), Duration::from_millis(50));

    assert!(matches!(within_a_minute(reply).await, Err(Error::TimedOut)));
}
