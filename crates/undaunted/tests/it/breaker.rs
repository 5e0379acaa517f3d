//! The breakers with an open time: alone, by permit, and around a whole retry.

use std::future::{pending, ready};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier, OnceLock};

use futures::FutureExt;
use tokio::time::{sleep, timeout};
use undaunted::CircuitState::{Closed, HalfOpen, Open};
use undaunted::{Backoff, Breaker, Policy, Reason, TestClock, Verdict, classify_io};

use crate::support::{Log, doubling, ms, once, record, secs};

const FAILURE: Verdict = Verdict::transient();
const SUCCESS: Verdict = Verdict::success();

/// Opens `breaker`, which must trip at one failure, and lets a minute pass.
fn half_open(breaker: Breaker) -> (Breaker, TestClock) {
    let clock = TestClock::new();
    let breaker = breaker.clock(&clock);
    record(&breaker, 1, FAILURE);
    clock.advance(secs(60));
    assert_eq!(breaker.state(), HalfOpen);
    (breaker, clock)
}

fn touchy() -> Breaker {
    Breaker::consecutive(1, secs(60))
}

#[test]
fn a_hundred_callers_at_the_half_open_edge_send_only_the_allowed_probes() {
    for probes in [1, 3] {
        let clock = TestClock::new();
        let breaker = touchy().probes(probes).clock(&clock);
        record(&breaker, 1, FAILURE);
        clock.advance(secs(60));
        let (together, admitted) = (Barrier::new(100), Log::new());
        std::thread::scope(|threads| {
            for _ in 0..100 {
                threads.spawn(|| {
                    together.wait();
                    breaker.permit().into_iter().for_each(|permit| admitted.push(permit));
                });
            }
        });
        assert_eq!(admitted.len(), probes as usize);
    }
}

#[test]
fn every_probe_must_succeed() {
    let (breaker, clock) = half_open(touchy().probes(3));
    record(&breaker, 2, SUCCESS);
    let last = breaker.permit().unwrap();
    assert!(breaker.permit().is_none());
    last.record(FAILURE);
    assert_eq!(breaker.state(), Open);
    clock.advance(secs(60));
    record(&breaker, 2, SUCCESS);
    assert_eq!(breaker.state(), HalfOpen);
    record(&breaker, 1, SUCCESS);
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn a_probe_that_is_dropped_or_panics_frees_its_slot_and_gives_no_verdict() {
    let (breaker, _) = half_open(touchy());
    let policy = once().breaker(breaker.clone());
    let hang = pending::<io::Result<()>>;
    let explode = || -> io::Result<()> { panic!("in the probe") };
    let panics = |run: &dyn Fn()| assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
    let mut attempts = policy.attempts();
    let endings: [&mut dyn FnMut(); 9] = [
        &mut || drop(breaker.permit().unwrap()),
        &mut || assert!(breaker.call(hang).now_or_never().is_none()),
        &mut || assert!(breaker.call(once().retry(hang)).now_or_never().is_none()),
        &mut || assert!(policy.retry(hang).now_or_never().is_none()),
        &mut || assert!(attempts.run(hang()).now_or_never().is_none()),
        &mut || panics(&|| _ = policy.retry(|| async { explode() }).now_or_never()),
        &mut || panics(&|| _ = policy.retry_blocking(explode).call()),
        &mut || panics(&|| _ = breaker.call_blocking(once().retry_blocking(explode)).call()),
        &mut || panics(&|| _ = policy.retry_blocking(|| Err::<(), _>(1)).when(|_| panic!()).call()),
    ];
    for ending in endings {
        ending();
        assert_eq!((breaker.state(), breaker.next_probe()), (HalfOpen, Some(ms(0))));
    }
}

#[test]
fn the_slot_of_a_probe_that_never_returns_expires() {
    let (breaker, clock) = half_open(touchy());
    let hung = breaker.permit().unwrap();
    clock.advance(secs(59));
    assert!(breaker.permit().is_none());
    assert_eq!(breaker.next_probe(), Some(secs(1)));
    clock.advance(secs(1));
    let next = breaker.permit().unwrap();
    drop(hung);
    assert!(breaker.permit().is_none(), "the expired probe freed the slot of the next");
    next.record(SUCCESS);
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn results_from_before_a_transition_change_nothing() {
    let (clock, log) = (TestClock::new(), Log::new());
    let breaker = touchy().probes(2).clock(&clock).on_event(log.transitions());
    let mut early: Vec<_> = (0..7).map(|_| breaker.permit().unwrap()).collect();
    let mut arrive = |verdict| early.pop().unwrap().record(verdict);
    arrive(FAILURE);
    clock.advance(secs(30));
    arrive(FAILURE);
    arrive(SUCCESS);
    assert_eq!(breaker.next_probe(), Some(secs(30)));
    clock.advance(secs(30));
    record(&breaker, 1, SUCCESS);
    arrive(SUCCESS);
    arrive(FAILURE);
    assert_eq!(breaker.state(), HalfOpen);
    record(&breaker, 1, SUCCESS);
    arrive(FAILURE);
    assert_eq!(log.take(), [Open, HalfOpen, Closed]);
}

#[tokio::test(start_paused = true)]
async fn callers_that_cancel_never_open_it() {
    for policy in [Policy::guarded(), doubling().breaker(touchy())] {
        let policy = policy.deadline(secs(30)).attempt_timeout(secs(10));
        for _ in 0..10 {
            let impatient = |_| timeout(ms(50), policy.retry(pending::<io::Result<()>>));
            let calls = futures::future::join_all((0..50).map(impatient)).await;
            assert!(calls.iter().all(Result::is_err));
        }
        assert!(policy.is_healthy());
    }
}

#[test]
fn a_listener_may_call_back_into_the_breaker() {
    let (log, handle) = (Log::new(), Arc::new(OnceLock::<Breaker>::new()));
    let inside = handle.clone();
    let meddler = move |_: &_| {
        let breaker = inside.get().unwrap();
        if breaker.state() == Open && breaker.permit().is_none() {
            breaker.reset();
        }
    };
    let breaker = handle.get_or_init(|| touchy().on_event(meddler).on_event(log.transitions()));
    record(breaker, 2, FAILURE);
    assert_eq!(log.take(), [Open, Closed, Open, Closed]);
}

#[test]
fn a_listener_that_panics_harms_neither_the_call_nor_the_other_listeners() {
    let log = Log::new();
    let breaker = touchy().on_event(|_| panic!("in a listener")).on_event(log.transitions());
    let (breaker, _) = half_open(breaker);
    assert!(breaker.call_blocking(|| Ok::<_, String>(())).call().is_ok());
    assert_eq!(log.take(), [Open, HalfOpen, Closed]);
}

#[test]
fn the_open_time_doubles_until_the_circuit_recovers() {
    let (breaker, clock) = half_open(touchy().max_open_for(secs(300)));
    for open_for in [120, 240, 300, 300] {
        record(&breaker, 1, FAILURE);
        assert_eq!(breaker.next_probe(), Some(secs(open_for)));
        clock.advance(secs(open_for));
    }
    breaker.close();
    record(&breaker, 1, FAILURE);
    assert_eq!(breaker.next_probe(), Some(secs(300)));
    breaker.reset();
    record(&breaker, 1, FAILURE);
    assert_eq!(breaker.next_probe(), Some(secs(60)));

    clock.advance(secs(60));
    record(&breaker, 1, FAILURE);
    clock.advance(secs(120));
    record(&breaker, 1, SUCCESS);
    record(&breaker, 1, FAILURE);
    assert_eq!(breaker.next_probe(), Some(secs(60)));
}

#[test]
fn a_failure_rate_covers_exactly_the_last_results() {
    for (rate, window, failures) in [(0.5, 10, 5), (0.07, 100, 7), (0.25, 10, 3), (1.0, 3, 3)] {
        for (successes, state) in [(window - failures, Open), (window - failures + 1, Closed)] {
            let breaker = Breaker::failure_rate(rate, window, secs(60));
            record(&breaker, failures - 1, FAILURE);
            record(&breaker, successes, SUCCESS);
            record(&breaker, 1, FAILURE);
            assert_eq!(breaker.state(), state, "{rate} of {window}");
        }
    }
}

#[test]
fn a_circuit_opened_by_hand_stays_open_until_closed_by_hand() {
    for breaker in [touchy(), Breaker::new()] {
        let (clock, log) = (TestClock::new(), Log::new());
        let breaker = breaker.clock(&clock).on_event(log.transitions());
        let early = breaker.permit().unwrap();
        breaker.open();
        breaker.open();
        early.record(SUCCESS);
        clock.advance(secs(86_400));
        let error = breaker.call_blocking(|| Ok::<_, String>(())).call().unwrap_err();
        assert_eq!((error.reason(), error.retry_after()), (Reason::CircuitOpen, None));
        breaker.close();
        breaker.reset();
        assert!(breaker.permit().is_some());
        assert_eq!(log.take(), [Open, Closed]);
    }
}

#[tokio::test(start_paused = true)]
async fn around_a_retry_it_counts_whole_calls_and_gives_one_flat_error() {
    let (policy, breaker) = (doubling(), Breaker::consecutive(2, secs(60)));
    let down = || ready(Err::<(), _>("down"));
    for (reason, attempts) in
        [(Reason::Exhausted, 5), (Reason::Exhausted, 5), (Reason::CircuitOpen, 0)]
    {
        let error: undaunted::Error<&str> = breaker.call(policy.retry(down)).await.unwrap_err();
        assert_eq!((error.reason(), error.attempts()), (reason, attempts));
    }
    sleep(secs(60)).await;
    let flaky =
        |attempt: undaunted::Attempt| ready((attempt.number() == 3).then_some(()).ok_or(()));
    breaker.call(policy.retry_with(flaky)).await.unwrap();
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn around_a_retry_it_keeps_the_last_verdict() {
    use io::ErrorKind::{ConnectionReset, NotFound};
    let (policy, breaker) = (Policy::new().backoff(Backoff::none()), touchy());
    for first in [NotFound, ConnectionReset] {
        let open = |attempt: undaunted::Attempt| {
            Err::<(), io::Error>(if attempt.number() == 1 { first } else { NotFound }.into())
        };
        let call = || policy.retry_blocking_with(open);
        let errors = [
            breaker.call_blocking(call().classify(classify_io)).call(),
            breaker.call_blocking(call().when(|error| error.kind() != NotFound)).call(),
        ];
        assert_eq!(errors.map(|error| error.unwrap_err().reason()), [Reason::Permanent; 2]);
        assert_eq!(breaker.state(), Closed);
    }
    let error = breaker.call_blocking(policy.retry_blocking(|| Err::<(), _>("down"))).call();
    assert_eq!((error.unwrap_err().attempts(), breaker.state()), (5, Open));
}

#[tokio::test(start_paused = true)]
async fn alone_it_runs_a_closure_once() {
    let breaker = Breaker::consecutive(2, secs(60));
    let token = String::from("moved, so the closure can run only once");
    assert!(breaker.call(move || ready(Ok::<_, String>(token))).await.is_ok());
    let down = || ready(Err::<(), _>("down"));
    for _ in 0..5 {
        assert_eq!(breaker.call(down).when(|_| false).await.unwrap_err().attempts(), 1);
    }
    for attempts in [1, 1, 0] {
        assert_eq!(breaker.call(down).await.unwrap_err().attempts(), attempts);
    }
}
