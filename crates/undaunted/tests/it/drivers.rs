//! What belongs to one form only: cancelling, the loop's state, and other executors.

use std::cell::Cell;
use std::future::{pending, ready};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;

use futures::FutureExt;
use futures::executor::block_on;
use tokio::time::{Instant, sleep, timeout};
use undaunted::{Attempt, Backoff, Cancel, FailureKind, Pacer, Policy, Reason, Step, TestClock};
use undaunted::{Breaker, classify_io, retry};

use crate::support::{Log, doubling, eventually, ms, once, secs};

fn down() -> Result<(), &'static str> {
    Err("down")
}

fn third_time_lucky(attempt: Attempt) -> Result<(), &'static str> {
    if attempt.number() < 3 { down() } else { Ok(()) }
}

#[tokio::test(start_paused = true)]
async fn a_call_dropped_in_a_wait_sends_nothing_more() {
    let (policy, sent) = (Policy::new().backoff(Backoff::constant(secs(3))), Log::new());
    let call = policy.retry(|| ready(down()).inspect(|_| sent.push(())));
    assert!(timeout(ms(100), call).await.is_err());
    sleep(secs(60)).await;
    assert_eq!(sent.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn nothing_runs_and_no_deadline_starts_before_the_first_poll() {
    let (policy, sent) = (once().deadline(secs(1)), Log::new());
    let call = policy.retry(|| {
        sent.push(());
        ready(Ok::<_, ()>(()))
    });
    sleep(secs(5)).await;
    assert_eq!(sent.len(), 0);
    assert!(call.await.is_ok());
}

#[test]
fn a_finished_call_that_is_polled_again_does_not_repeat_its_operation() {
    for result in [Ok(()), down()] {
        let (policy, sent) = (once(), Log::new());
        let mut call = pin!(policy.retry(|| ready(result).inspect(|_| sent.push(()))));
        assert!(call.as_mut().now_or_never().is_some());
        assert!(catch_unwind(AssertUnwindSafe(|| call.now_or_never())).is_err());
        assert_eq!(sent.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_zero_wait_takes_no_time_but_yields() {
    let (policy, began) = (Policy::new().backoff(Backoff::none()), Instant::now());
    policy.retry(|| ready(down())).await.unwrap_err();
    assert_eq!(began.elapsed(), ms(0));
    assert!(policy.unlimited_attempts().retry(|| ready(down())).now_or_never().is_none());
}

#[tokio::test]
async fn an_attempt_that_uses_up_tokios_budget_still_times_out() {
    let greedy = || async {
        loop {
            tokio::task::consume_budget().await;
        }
    };
    let result: Result<(), undaunted::Error<()>> = once().deadline(ms(5)).retry(greedy).await;
    assert_eq!(result.unwrap_err().reason(), Reason::Deadline);
}

#[tokio::test(start_paused = true)]
async fn the_free_function_has_the_default_schedule() {
    let began = Instant::now();
    assert_eq!(retry(|| ready(down())).await.unwrap_err().attempts(), 5);
    assert!((ms(7500)..=ms(15_004)).contains(&began.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn on_retry_has_enough_for_a_progress_display() {
    let (policy, mut shown) = (doubling().max_attempts(4).attempt_timeout(secs(1)), Vec::new());
    let call = policy.retry_with(|attempt| async move {
        match attempt.number() {
            1 => Err("down"),
            2 => pending().await,
            number => Ok(number),
        }
    });
    let call = call.until(|&number| number == 4).on_retry(|r| {
        let (failure, limit) = (r.failure(), r.limit().unwrap());
        let line = format!("{}/{limit} {failure}, next in {:?}", r.attempt(), r.delay());
        shown.push((line, failure.kind(), failure.error().copied()));
    });
    assert_eq!(call.with_attempts().await.unwrap(), (4, 4));
    let expected = [
        ("1/4 down, next in 1s".into(), FailureKind::Transient, Some("down")),
        ("2/4 timed out, next in 2s".into(), FailureKind::TimedOut, None),
        ("3/4 not ready, next in 4s".into(), FailureKind::NotReady, None),
    ];
    assert_eq!(shown, expected);
}

#[tokio::test(start_paused = true)]
async fn a_policy_can_carry_its_classifier() {
    let disk = doubling().attempt_timeout(secs(1)).classify(classify_io);
    let fails = |kind: io::ErrorKind| move || ready(Err::<(), _>(io::Error::from(kind)));
    let hang = pending::<io::Result<()>>;
    let errors = [
        disk.retry(fails(io::ErrorKind::NotFound)).await,
        disk.retry(fails(io::ErrorKind::ConnectionReset)).await,
        disk.retry(fails(io::ErrorKind::ConnectionReset)).when(|_| false).await,
        disk.retry(hang).await,
        disk.clone().retry_timeouts().retry(hang).await,
    ];
    assert_eq!(errors.map(|error| error.unwrap_err().attempts()), [1, 5, 1, 1, 5]);

    let codes = Policy::new().backoff(Backoff::none()).when(|&code: &u16| code >= 500);
    let attempts =
        |code| codes.retry_blocking(|| Err::<(), _>(code)).call().unwrap_err().attempts();
    assert_eq!([404, 503].map(attempts), [1, 5]);
}

#[test]
fn a_blocking_attempt_is_told_its_time_and_is_never_cut_off() {
    let (clock, mut told) = (TestClock::new(), Vec::new());
    let policy = doubling().attempt_timeout(secs(4)).deadline(secs(12)).clock(&clock);
    let call = policy.retry_blocking_with(|attempt| {
        told.push(attempt.time_left());
        clock.advance(secs(4));
        third_time_lucky(attempt)
    });
    assert_eq!(call.with_attempts().call().unwrap(), ((), 3));
    assert_eq!(told, [4, 4, 1].map(|left| Some(secs(left))));
    assert_eq!(once().retry_blocking_with(|a| Ok::<_, ()>(a.time_left())).call().unwrap(), None);
}

#[test]
fn a_blocking_wait_lasts_its_full_time_whoever_unparks_the_thread() {
    let (policy, cancel) = (Policy::new().backoff(Backoff::constant(ms(15))), Cancel::new());
    let began = std::time::Instant::now();
    let call = policy.retry_blocking_with(third_time_lucky).cancel_on(&cancel);
    call.on_retry(|_| std::thread::current().unpark()).call().unwrap();
    assert!(began.elapsed() >= ms(30));
}

#[test]
fn cancel_ends_blocking_waits_and_keeps_the_last_error() {
    let policy = Policy::new().backoff(Backoff::constant(secs(3600)));
    let (cancel, waiting) = (Cancel::new(), Log::new());
    let hook = |_: &undaunted::Retrying<'_, _>| waiting.push(());
    std::thread::scope(|threads| {
        let whole = || policy.retry_blocking(down).on_retry(hook).cancel_on(&cancel).call().err();
        let turn = || {
            let mut attempts = policy.attempts();
            attempts.run_blocking(|_| down()).on_retry(hook).cancel_on(&cancel).call().err()
        };
        let calls = [threads.spawn(whole), threads.spawn(turn)];
        eventually(|| waiting.len() == 2);
        cancel.cancel();
        for error in calls.map(|call| call.join().unwrap().unwrap()) {
            assert_eq!((error.reason(), error.into_last()), (Reason::Cancelled, Some("down")));
        }
    });
    assert_eq!(policy.retry_blocking(down).cancel_on(&cancel).call().unwrap_err().attempts(), 0);
}

#[test]
fn cancel_does_not_discard_the_result_of_an_attempt_that_ran() {
    let cancel = Cancel::new();
    let write = || {
        cancel.cancel();
        Ok::<_, ()>("written")
    };
    assert_eq!(once().retry_blocking(write).cancel_on(&cancel).call().unwrap(), "written");
}

#[tokio::test(start_paused = true)]
async fn dropping_a_turn_skips_neither_its_wait_nor_the_attempt_limit() {
    let (policy, began) = (doubling().max_attempts(2), Instant::now());
    let (mut attempts, sent_at) = (policy.attempts(), Cell::new(None));
    assert!(timeout(ms(100), attempts.run(ready(down()))).await.is_err());
    assert_eq!((attempts.count(), attempts.last()), (1, Some(&"down")));
    let hang = async {
        sent_at.set(Some(began.elapsed()));
        pending().await
    };
    assert!(timeout(secs(5), attempts.run(hang)).await.is_err());
    assert_eq!(sent_at.get(), Some(secs(1)));
    assert_eq!(attempts.run(ready(Ok(()))).await.unwrap_err().reason(), Reason::Exhausted);
}

#[test]
fn a_loop_starts_afresh_after_a_success_and_stays_failed_until_reset() {
    let policy = Policy::new().max_attempts(3).backoff(Backoff::none());
    let mut attempts = policy.attempts();
    for _ in 0..2 {
        let steps = [(); 3].map(|()| attempts.run_blocking(third_time_lucky).call().unwrap());
        assert_eq!(steps, [Step::Retry, Step::Retry, Step::Done(())]);
    }
    attempts.run_blocking(|_| down()).when(|_| false).call().unwrap_err();
    let again = attempts.run_blocking(|_| panic!("it ran")).call().unwrap_err();
    assert_eq!((again.reason(), again.attempts()), (Reason::Permanent, 1));
    attempts.reset();
    assert_eq!(attempts.run_blocking(|_| Ok(())).call().unwrap(), Step::Done(()));
}

#[test]
fn a_loop_that_continues_another_gets_what_that_one_left() {
    for (limit, reason) in [
        (doubling().max_attempts(3), Reason::Exhausted),
        (doubling().deadline(secs(5)), Reason::Deadline),
    ] {
        let policy = limit.clock(&TestClock::new());
        let mut first = policy.attempts();
        let steps = [down(), Ok(())].map(|result| first.run_blocking(|_| result).call().unwrap());
        assert_eq!(steps, [Step::Retry, Step::Done(())]);
        let mut second = policy.attempts().continuing(&first);
        assert_eq!(second.run_blocking(|_| down()).call().unwrap(), Step::Retry);
        let error = second.run_blocking(|_| down()).call().unwrap_err();
        assert_eq!((error.reason(), error.attempts()), (reason, 4));
    }
}

#[test]
fn waits_timeouts_and_the_guard_work_without_tokio() {
    let began = std::time::Instant::now();
    let policy = Policy::guarded().backoff(Backoff::constant(ms(10))).attempt_timeout(ms(10));
    let call = policy.retry_with(|attempt| async move {
        if attempt.number() == 1 { pending().await } else { third_time_lucky(attempt) }
    });
    assert_eq!(block_on(call.with_attempts()).unwrap(), ((), 3));
    assert!(began.elapsed() >= ms(30));

    let paced = once().pacer(Pacer::new().max_rate(100, secs(1)));
    let calls = (0..4).map(|_| paced.retry(|| ready(Ok::<_, ()>(()))));
    assert!(block_on(futures::future::join_all(calls)).iter().all(Result::is_ok));
    assert!(began.elapsed() >= ms(60));

    let (breaker, hurried) = (Breaker::consecutive(1, secs(600)), once().deadline(ms(50)));
    let hang = || block_on(breaker.call(hurried.retry(pending::<io::Result<()>>))).unwrap_err();
    assert_eq!([hang().reason(), hang().reason()], [Reason::Deadline, Reason::CircuitOpen]);
}

#[tokio::test]
async fn a_test_clock_skips_waits_without_firing_timeouts() {
    let clock = TestClock::new();
    let policy = Policy::new().backoff(Backoff::constant(secs(3600))).attempt_timeout(secs(30));
    let policy = policy.clock(&clock);
    let slow = policy.retry(|| sleep(ms(20)).map(Ok::<_, ()>)).with_attempts();
    let (slow, _) = tokio::join!(slow, policy.retry(|| ready(down())));
    assert_eq!((slow.unwrap(), clock.elapsed()), (((), 1), secs(4 * 3600)));
}
