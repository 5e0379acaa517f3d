//! The real breaker and its line, under the interleavings of a few threads.
//!
//! ```console
//! $ RUSTFLAGS='--cfg undaunted_loom' cargo test -p undaunted --test loom --target-dir target/loom
//! ```
#![cfg(undaunted_loom)]

use std::future::{pending, ready};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use loom::future::block_on;
use loom::thread::JoinHandle;
use undaunted::CircuitState::{self, Closed, HalfOpen, Open};
use undaunted::{Breaker, Event, Pacer, Policy, TestClock, Verdict};

const MINUTE: Duration = Duration::from_secs(60);
const FAILURE: Verdict = Verdict::transient();
const SUCCESS: Verdict = Verdict::success();

/// A policy of one attempt, its clock, and the transitions that its listener has heard.
#[derive(Clone)]
struct Model {
    policy: Policy,
    clock: TestClock,
    heard: Arc<Mutex<Vec<(CircuitState, CircuitState)>>>,
}

impl Model {
    fn new(breaker: Breaker, pacer: Option<Pacer>) -> Self {
        let (clock, heard) = (TestClock::new(), Arc::new(Mutex::new(Vec::new())));
        let log = heard.clone();
        let policy = Policy::new().max_attempts(1).breaker(breaker).pacer(pacer);
        let policy = policy.clock(&clock).seed(1).on_event(move |event| {
            if let Event::Circuit { from, to, .. } = *event {
                log.lock().unwrap().push((from, to));
            }
        });
        Self { policy, clock, heard }
    }

    /// A breaker whose open time has just run out.
    fn at_the_edge(probes: u32) -> Self {
        let model = Self::new(Breaker::consecutive(1, MINUTE).probes(probes), None);
        model.send(FAILURE);
        model.clock.advance(MINUTE);
        model
    }

    fn breaker(&self) -> &Breaker {
        self.policy.circuit().unwrap()
    }

    /// Whether the attempt was let through.
    fn send(&self, verdict: Verdict) -> bool {
        self.breaker().permit().map(|permit| permit.record(verdict)).is_some()
    }

    fn spawn<T: Send + 'static>(
        &self,
        run: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let model = self.clone();
        loom::thread::Builder::new().stack_size(1 << 16).spawn(move || run(&model)).unwrap()
    }

    /// The states entered. Each event must start where the one before it ended.
    fn states(&self) -> Vec<CircuitState> {
        let now = self.breaker().state();
        let heard = self.heard.lock().unwrap();
        let last = heard.iter().fold(Closed, |state, &(from, to)| {
            assert!(from == state && to != state, "{heard:?}");
            to
        });
        assert_eq!(last, now);
        heard.iter().map(|&(_, to)| to).collect()
    }
}

/// Tries every schedule with up to two preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(scenario);
}

fn join<T, const N: usize>(threads: [JoinHandle<T>; N]) -> [T; N] {
    threads.map(|thread| thread.join().unwrap())
}

#[test]
fn failures_that_race_open_it_once() {
    explore(|| {
        let model = Model::new(Breaker::consecutive(2, MINUTE), None);
        let sent = join([(); 3].map(|()| model.spawn(|model| model.send(FAILURE))));
        assert!(sent.iter().filter(|&&sent| sent).count() >= 2);
        assert_eq!(model.states(), [Open]);
    });
}

#[test]
fn a_success_without_the_lock_still_ends_the_run_that_it_follows() {
    explore(|| {
        let model = Model::new(Breaker::consecutive(3, MINUTE), None);
        let fail_then_succeed = |model: &Model| model.send(FAILURE) && model.send(SUCCESS);
        assert_eq!(join([(); 2].map(|()| model.spawn(fail_then_succeed))), [true; 2]);
        assert!(model.send(FAILURE) && model.send(FAILURE));
        assert_eq!(model.states(), []);
    });
}

#[test]
fn only_the_allowed_probes_pass_the_half_open_edge() {
    for probes in [1, 2] {
        explore(move || {
            let model = Model::at_the_edge(probes);
            let hang = |model: &Model| model.breaker().permit().map(std::mem::forget).is_some();
            let sent = join([(); 3].map(|()| model.spawn(hang)));
            assert_eq!(sent.iter().filter(|&&sent| sent).count(), probes as usize);
            assert_eq!(model.states(), [Open, HalfOpen]);
        });
    }
}

#[test]
fn a_failed_probe_wins_over_a_successful_one() {
    explore(|| {
        let model = Model::at_the_edge(2);
        join([SUCCESS, FAILURE].map(|verdict| model.spawn(move |model| model.send(verdict))));
        assert_eq!(model.states(), [Open, HalfOpen, Open]);
    });
}

#[test]
fn a_dropped_probe_leaves_its_slot_free() {
    explore(|| {
        let model = Model::at_the_edge(1);
        let dropped = model.spawn(|model| model.breaker().permit().is_some());
        let [_, closed_it] = join([dropped, model.spawn(|model| model.send(SUCCESS))]);
        assert!(closed_it || model.send(SUCCESS));
        assert_eq!(model.states(), [Open, HalfOpen, Closed]);
    });
}

#[test]
fn a_late_failure_does_not_undo_a_recovery() {
    explore(|| {
        let model = Model::new(Breaker::consecutive(1, MINUTE), None);
        let late = model.breaker().permit().unwrap();
        model.send(FAILURE);
        model.clock.advance(MINUTE);
        let probe = model.spawn(|model| model.send(SUCCESS));
        late.record(FAILURE);
        assert_eq!(join([probe]), [true]);
        assert_eq!(model.states(), [Open, HalfOpen, Closed]);
    });
}

#[test]
fn events_stay_in_order_when_a_hand_and_a_result_race() {
    explore(|| {
        let model = Model::at_the_edge(1);
        let by_hand = model.spawn(|model| model.breaker().open());
        join([by_hand, model.spawn(|model| _ = model.send(SUCCESS))]);
        assert_eq!(model.states().last(), Some(&Open));
        assert!(!model.send(SUCCESS));
    });
}

#[test]
fn calls_in_the_default_breakers_line_all_get_out() {
    explore(|| {
        let model = Model::new(Breaker::new(), None);
        while model.send(FAILURE) {
            model.clock.advance(Duration::from_millis(25));
        }
        let call = |model: &Model| block_on(model.policy.retry(|| ready(Ok::<_, ()>(())))).is_ok();
        assert_eq!(join([(); 2].map(|()| model.spawn(call))), [true; 2]);
        assert_eq!((model.states(), model.breaker().waiting()), (vec![Open, HalfOpen, Closed], 0));
    });
}

/// With no time limit, a lost wake-up is a deadlock, which the model reports.
#[test]
fn a_waiter_is_woken_whether_the_call_ahead_ends_or_is_dropped() {
    explore(|| {
        let pacer = Pacer::new().max_in_flight(1).max_wait(Duration::MAX);
        let model = Model::new(Breaker::consecutive(1, MINUTE), Some(pacer));
        let call = |model: &Model| block_on(model.policy.retry(|| ready(Ok::<_, ()>(())))).is_ok();
        let abandon = |model: &Model| {
            let call = pin!(model.policy.retry(pending::<Result<(), ()>>));
            call.poll(&mut Context::from_waker(Waker::noop())).is_pending()
        };
        assert_eq!(join([model.spawn(call), model.spawn(abandon), model.spawn(call)]), [true; 3]);
        assert_eq!(join([model.spawn(call)]), [true]);
    });
}
