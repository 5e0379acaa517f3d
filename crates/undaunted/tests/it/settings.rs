//! A setting that cannot work is refused by name, before anything runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use undaunted::{Backoff, Breaker, Budget, Jitter, Pacer, Policy, PolicyMap, TestClock};

use crate::support::{ms, secs};

#[track_caller]
fn refused<T>(message: &str, set: impl FnOnce() -> T) {
    let panic = catch_unwind(AssertUnwindSafe(set)).err().expect("the setting was accepted");
    assert_eq!(panic.downcast_ref::<String>().unwrap(), message);
}

#[test]
fn bad_policy_settings() {
    refused("`max_attempts` must be at least 1", || Policy::new().max_attempts(0));
    refused("`capacity` must be at least 1", || PolicyMap::<u8>::new(Policy::new()).capacity(0));
}

#[test]
fn bad_backoff_settings() {
    for factor in [0.99, 0.0, -2.0, f64::NAN, f64::INFINITY] {
        let message = format!("`factor` must be a number from 1 up, not {factor}");
        refused(&message, || Backoff::exponential(secs(1)).factor(factor));
    }
    refused("`factor` applies only to an exponential backoff", || Backoff::none().factor(2.0));
    refused("`delays` must hold at least one delay", || Backoff::list([]));
    let first = secs(2);
    for backoff in [
        Backoff::constant(first),
        Backoff::linear(first, secs(1)),
        Backoff::exponential(first),
        Backoff::fibonacci(first),
        Backoff::list([first, ms(1)]),
    ] {
        refused("`max_delay` of 1s is below the first delay, 2s", || backoff.max_delay(secs(1)));
    }
}

#[test]
fn bad_breaker_settings() {
    let textbook = || Breaker::consecutive(5, secs(60));
    refused("`failures` must be at least 1", || Breaker::consecutive(0, secs(1)));
    refused("`open_for` must be longer than zero", || Breaker::consecutive(1, Duration::ZERO));
    refused("`open_for` must be longer than zero", || Breaker::failure_rate(0.5, 10, ms(0)));
    for rate in [0.0, -0.5, 1.01, 50.0, f64::NAN] {
        let message = format!("`failure_rate` must be above 0 and at most 1, not {rate}");
        refused(&message, || Breaker::failure_rate(rate, 10, secs(1)));
    }
    for window in [0, 1_000_001, u32::MAX] {
        let message = format!("`window` must be from 1 to 1000000, not {window}");
        refused(&message, || Breaker::failure_rate(0.5, window, secs(1)));
    }
    refused("`probes` must be at least 1", || textbook().probes(0));
    refused("`max_open_for` of 1s is below `open_for`, 60s", || textbook().max_open_for(secs(1)));
    refused("`max_wait` applies only to the default breaker", || textbook().max_wait(secs(1)));
    let needs = "applies only to a breaker with an open time, not to the default one";
    refused(&format!("`probes` {needs}"), || Breaker::new().probes(2));
    refused(&format!("`max_open_for` {needs}"), || Breaker::new().max_open_for(secs(9)));
}

#[test]
fn bad_budget_and_pacer_settings() {
    refused("`capacity` must be at least 1", || Budget::new().capacity(0));
    for tokens in [-0.1, f64::NAN, f64::INFINITY] {
        let message = format!("`per_success` must be a number from 0 up, not {tokens}");
        refused(&message, || Budget::new().per_success(tokens));
    }
    refused("`max_rate` must be at least 1", || Pacer::new().max_rate(0, secs(1)));
    refused("`period` must be longer than zero", || Pacer::new().max_rate(1, Duration::ZERO));
    refused("`max_in_flight` must be at least 1", || Pacer::new().max_in_flight(0));
}

#[test]
fn the_order_of_setters_does_not_matter() {
    type Setter = fn(Policy, &TestClock) -> Policy;
    let setters: [Setter; 6] = [
        |policy, clock| policy.clock(clock),
        |policy, _| policy.seed(7),
        |policy, _| policy.max_attempts(40).deadline(secs(600)),
        |policy, _| policy.backoff(Backoff::exponential(ms(50)).jitter(Jitter::Full).factor(1.2)),
        |policy, _| policy.breaker(Breaker::new()),
        |policy, _| policy.pacer(Pacer::new().max_rate(2, secs(1))),
    ];
    let run = |order: &[Setter]| {
        let clock = TestClock::new();
        let policy = order.iter().fold(Policy::new(), |policy, set| set(policy, &clock));
        let error = policy.retry_blocking(|| Err::<(), _>("down")).call().unwrap_err();
        (error.to_string(), clock.elapsed())
    };
    let expected = run(&setters);
    assert!(expected.0.contains("the circuit is open"), "{expected:?}");
    for turn in 0..setters.len() {
        let mut order = setters;
        order.rotate_left(turn);
        assert_eq!(run(&order), expected);
        order.reverse();
        assert_eq!(run(&order), expected);
    }
}

#[test]
fn the_largest_settings_overflow_nothing() {
    let (clock, forever) = (TestClock::new(), Duration::MAX);
    let policy = Policy::new()
        .max_retries(u32::MAX)
        .backoff(Backoff::exponential(secs(1)).factor(f64::MAX).max_delay(forever))
        .attempt_timeout(forever)
        .deadline(forever)
        .max_hint(forever)
        .budget(Budget::new().capacity(u32::MAX).per_success(f64::MAX))
        .breaker(Breaker::consecutive(u32::MAX, forever).max_open_for(forever).probes(u32::MAX))
        .pacer(Pacer::new().max_in_flight(u32::MAX).max_wait(forever).shed_after(forever))
        .clock(&clock);
    let call = policy.retry_blocking_with(|a| if a.number() < 9 { Err("down") } else { Ok(()) });
    assert_eq!(call.with_attempts().call().unwrap(), ((), 9));
}
