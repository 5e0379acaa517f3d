//! Ties, and rules that show only when two features meet.

use std::future::{pending, ready};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures::FutureExt;
use tokio::time::sleep;
use undaunted::{Backoff, Breaker, Cancel, CircuitState, Jitter, Pacer, Policy, Reason, Step};
use undaunted::{TestClock, Verdict};

use crate::support::{Log, ms, once, secs, trip};

type Outcome = Result<(), &'static str>;

const DOWN: Outcome = Err("down");

#[tokio::test(start_paused = true)]
async fn a_timeout_that_ties_with_the_deadline_is_a_timeout() {
    let policy = Policy::new().attempt_timeout(secs(2)).deadline(secs(2));
    let error = policy.retry(pending::<Outcome>).when(|_| true).await.unwrap_err();
    assert_eq!(error.reason(), Reason::TimedOut);

    let error = policy.deadline(secs(9)).retry(pending::<Outcome>).when(|_| true).await;
    assert!(error.unwrap_err().to_string().contains("attempt timeout of 2s"));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_comes_as_the_wait_ends_is_too_late() {
    let policy = once().pacer(Pacer::new().max_rate(1, secs(1)).max_wait(secs(1)));
    policy.retry(|| ready(Outcome::Ok(()))).await.unwrap();
    let late = policy.retry(|| ready(Outcome::Ok(()))).await;
    assert_eq!(late.unwrap_err().reason(), Reason::Throttled);
}

#[test]
fn a_value_that_the_classifier_accepts_must_still_be_ready() {
    let policy = Policy::new().backoff(Backoff::none());
    let call = policy.retry_blocking_with(|attempt| Ok::<_, ()>(attempt.number()));
    assert_eq!(call.classify_result(|_| Verdict::success()).until(|&n| n == 3).call().unwrap(), 3);
}

#[test]
fn a_call_that_is_cancelled_in_an_attempt_announces_no_retry() {
    let (cancel, retries) = (Cancel::new(), Log::new());
    let call = undaunted::retry_blocking(|| DOWN.inspect_err(|_| cancel.cancel()));
    let error = call.on_retry(|_| retries.push(())).cancel_on(&cancel).call().unwrap_err();
    assert_eq!((error.reason(), retries.len()), (Reason::Cancelled, 0));
}

#[test]
fn a_first_failure_counts_after_the_circuit_was_reset() {
    let breaker = Breaker::consecutive(1, secs(60));
    breaker.reset();
    breaker.call_blocking(|| DOWN).call().unwrap_err();
    assert_eq!(breaker.state(), CircuitState::Open);
}

#[tokio::test(start_paused = true)]
async fn a_blocking_turn_keeps_real_time_inside_a_paused_runtime() {
    let policy = Policy::new().backoff(Backoff::none()).deadline(ms(1));
    let mut attempts = policy.attempts();
    let turn = attempts.run_blocking(|_| DOWN.inspect_err(|_| std::thread::sleep(ms(2))));
    assert_eq!(turn.call().unwrap_err().reason(), Reason::Deadline);
}

#[test]
fn attempts_that_were_dropped_count_towards_the_limit() {
    let policy = Policy::new().max_attempts(2);
    let mut attempts = policy.attempts();
    let mut turn = || attempts.run(pending::<Outcome>()).now_or_never();
    assert!(turn().is_none() && turn().is_none());
    assert_eq!(turn().unwrap().unwrap_err().reason(), Reason::Exhausted);
}

#[tokio::test(start_paused = true)]
async fn a_continued_call_keeps_the_first_deadline_or_the_lack_of_one() {
    let (unlimited, limited) = (Policy::new(), Policy::new().deadline(secs(5)));
    for (first, second, expired) in
        [(&limited, &unlimited, true), (&limited, &limited, true), (&unlimited, &limited, false)]
    {
        let mut earlier = first.attempts();
        assert_eq!(earlier.run(ready(Outcome::Ok(()))).await.unwrap(), Step::Done(()));
        sleep(secs(5)).await;
        let mut later = second.attempts().continuing(&earlier);
        let result = later.run(sleep(secs(6)).map(Outcome::Ok)).await;
        assert_eq!(result.err().map(|error| error.attempts()), expired.then_some(1));
    }
}

#[test]
fn a_continued_call_goes_on_from_the_last_wait() {
    let waits = |split: bool| {
        let (clock, backoff) = (TestClock::new(), Backoff::constant(secs(1)));
        let policy = Policy::new().backoff(backoff.jitter(Jitter::Decorrelated));
        let policy = policy.seed(1).clock(&clock);
        let mut attempts = policy.attempts();
        assert_eq!(attempts.run_blocking(|_| DOWN).call().unwrap(), Step::Retry);
        if split {
            attempts = policy.attempts().continuing(&attempts);
        }
        assert_eq!(attempts.run_blocking(|_| DOWN).call().unwrap(), Step::Retry);
        clock.elapsed()
    };
    assert_eq!(waits(true), waits(false));
}

/// As a task does whose future holds another call.
struct UsesBreakerWhenDropped(Breaker);

impl Wake for UsesBreakerWhenDropped {
    fn wake(self: Arc<Self>) {}
}

impl Drop for UsesBreakerWhenDropped {
    fn drop(&mut self) {
        assert_eq!(self.0.waiting(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waker_is_never_dropped_under_the_lock() {
    let breaker = Breaker::new();
    trip(&breaker, Verdict::transient()).await;
    // Behind another and with no time limit, so that no timer holds its waker too.
    let mut first = Box::pin(breaker.call(|| ready(DOWN)));
    assert!(first.as_mut().now_or_never().is_none());
    let mut second = pin!(breaker.call(|| ready(DOWN)));
    let waker = Waker::from(Arc::new(UsesBreakerWhenDropped(breaker.clone())));
    assert!(second.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    drop(waker);
    // The replaced waker goes here.
    assert!(second.as_mut().now_or_never().is_none());
}
