//! Any history of overlapping calls, checked against a model that keeps a log and no counters.

use std::time::Duration;

use breaker::{Breaker, FailureRate, Permit, Refused, Settings, State};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tokio::time::{Instant, advance};

#[derive(Clone, Debug)]
enum Step {
    Begin,
    Succeed(Index),
    Fail(Index),
    Abandon(Index),
    Wait(Duration),
}

struct Model<'a> {
    settings: Settings,
    state: State,
    since: Instant,
    /// When each call of the present state ended, and whether it failed.
    ended: Vec<(Instant, bool)>,
    /// Calls that began in the present state, and those that began before it.
    current: Vec<Permit<'a>>,
    earlier: Vec<Permit<'a>>,
}

impl<'a> Model<'a> {
    fn enter(&mut self, state: State) {
        (self.state, self.since) = (state, Instant::now());
        self.ended.clear();
        self.earlier.append(&mut self.current);
    }

    fn refusal(&self) -> Option<Refused> {
        let Settings { pause, probes, max_in_flight, .. } = self.settings;
        match self.state {
            State::Open => Some(Refused::Open { retry_after: pause - self.since.elapsed() }),
            State::HalfOpen if self.current.len() == probes => Some(Refused::Open { retry_after: pause }),
            _ => (self.current.len() + self.earlier.len() == max_in_flight).then_some(Refused::Full),
        }
    }

    fn has_too_many_failures(&self) -> bool {
        let recent = || self.ended.iter().filter(|(at, _)| at.elapsed() < self.settings.window);
        let (calls, failures) = (recent().count(), recent().filter(|(_, failed)| *failed).count());
        match self.settings.failure_rate {
            Some(rate) => calls >= rate.min_calls && 100 * failures / calls >= rate.percent.into(),
            None => failures == self.settings.failures,
        }
    }

    /// Ends one running call with `end`, and says whether it began in the present state.
    fn end(&mut self, which: Index, end: fn(Permit<'a>)) -> bool {
        let running = self.current.len() + self.earlier.len();
        if running == 0 {
            return false;
        }
        let index = which.index(running);
        let earlier = index.checked_sub(self.current.len());
        end(earlier.map_or_else(|| self.current.remove(index), |index| self.earlier.remove(index)));
        earlier.is_none()
    }

    async fn take(&mut self, step: Step, breaker: &'a Breaker) {
        match step {
            Step::Begin => {
                let admitted = breaker.admit();
                assert_eq!(admitted.as_ref().err().copied(), self.refusal());
                self.current.extend(admitted);
            }
            Step::Succeed(which) => {
                if self.end(which, Permit::succeeded) {
                    self.ended.push((Instant::now(), false));
                    if self.state == State::HalfOpen {
                        self.enter(State::Closed);
                    }
                }
            }
            Step::Fail(which) => {
                if self.end(which, Permit::failed) {
                    self.ended.push((Instant::now(), true));
                    if self.state == State::HalfOpen || self.has_too_many_failures() {
                        self.enter(State::Open);
                    }
                }
            }
            Step::Abandon(which) => _ = self.end(which, drop),
            Step::Wait(time) => {
                advance(time).await;
                if self.state == State::Open && self.since.elapsed() >= self.settings.pause {
                    self.enter(State::HalfOpen);
                }
            }
        }
    }
}

async fn follows_the_model(settings: Settings, steps: Vec<Step>) {
    let breaker = Breaker::new("mock", settings);
    let (ended, current, earlier) = Default::default();
    let mut model = Model { settings, state: State::Closed, since: Instant::now(), ended, current, earlier };
    for step in steps {
        model.take(step, &breaker).await;
        assert_eq!(breaker.state(), model.state);
    }

    // Whatever happened, a pause and one good call close it.
    drop(model);
    advance(settings.pause).await;
    breaker.admit().unwrap().succeeded();
    assert_eq!(breaker.state(), State::Closed);
}

fn seconds() -> impl Strategy<Value = Duration> {
    (1..6u64).prop_map(Duration::from_secs)
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        6 => Just(Step::Begin),
        1 => any::<Index>().prop_map(Step::Succeed),
        3 => any::<Index>().prop_map(Step::Fail),
        1 => any::<Index>().prop_map(Step::Abandon),
        2 => seconds().prop_map(Step::Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_history_follows_the_model_and_can_end_closed(
        (failures, probes, max_in_flight) in (1..5usize, 1..4usize, 1..8usize),
        rate in prop::option::of((1..=100u8, 0..6usize)),
        (window, pause) in (seconds(), seconds()),
        steps in prop::collection::vec(step(), 0..200),
    ) {
        let failure_rate = rate.map(|(percent, min_calls)| FailureRate { percent, min_calls });
        let settings = Settings { failures, failure_rate, window, pause, probes, max_in_flight };
        let clock = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        clock.block_on(follows_the_model(settings, steps));
    }
}
