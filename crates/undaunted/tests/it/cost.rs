//! What a call that succeeds at once costs in memory.

use std::future::ready;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use undaunted::{Breaker, Error, Policy, Step, classify_io, retry, retry_blocking};

use crate::support::secs;

fn answer() -> io::Result<u64> {
    Ok(7)
}

/// Polls `call` to its end, without an executor that might allocate.
fn finish<F: Future>(call: F) -> F::Output {
    let mut call = pin!(call);
    loop {
        if let Poll::Ready(output) = call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

#[track_caller]
fn assert_no_allocation(run: impl FnOnce()) {
    assert_eq!(allocation_counter::measure(run).count_total, 0);
}

/// Succeeds on its second poll, which arms any time limit.
async fn answer_later() -> io::Result<u64> {
    let mut polled = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut polled, true) {
        true => Poll::Ready(answer()),
        false => Poll::Pending,
    })
    .await
}

#[tokio::test]
async fn a_first_try_success_allocates_nothing() {
    let limited = |policy: Policy| policy.attempt_timeout(secs(5)).deadline(secs(9));
    let observed = Policy::guarded().name("x").on_event(|_| {});
    let breaker = Breaker::consecutive(5, secs(60));
    // tokio sets up its timer on first use.
    tokio::time::timeout(secs(1), tokio::task::yield_now()).await.unwrap();
    for policy in [Policy::new(), observed, limited(Policy::new()), limited(Policy::guarded())] {
        let classified = policy.clone().classify(classify_io);
        assert_no_allocation(|| {
            finish(policy.retry(|| ready(answer()))).unwrap();
            finish(policy.retry(answer_later).when(|_| true).on_retry(|_| {})).unwrap();
            finish(policy.clone().into_retry(answer_later).with_attempts()).unwrap();
            finish(classified.retry(answer_later)).unwrap();
            finish(breaker.call(policy.retry(answer_later))).unwrap();
            assert_eq!(finish(policy.attempts().run(answer_later())).unwrap(), Step::Done(7));
            policy.retry_blocking(answer).call().unwrap();
            assert_eq!(policy.attempts().run_blocking(|_| answer()).call().unwrap(), Step::Done(7));
        });
    }
    assert_no_allocation(|| {
        finish(retry(answer_later)).unwrap();
        finish(breaker.call(answer_later)).unwrap();
        retry_blocking(answer).call().unwrap();
    });
    assert!(allocation_counter::measure(|| drop(Policy::new())).count_total > 0);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn futures_and_errors_stay_small() {
    let (policy, breaker) = (Policy::guarded(), Breaker::new());
    let (operation, mut attempts) = (|| ready(answer()), policy.attempts());
    for (name, size, most) in [
        ("retry", size_of_val(&retry(operation)), 264),
        ("Policy::retry", size_of_val(&policy.retry(operation).when(|_| true)), 264),
        ("Breaker::call", size_of_val(&breaker.call(policy.retry(operation))), 512),
        ("Attempts", size_of_val(&attempts), 136),
        ("Attempts::run", size_of_val(&attempts.run(operation())), 184),
        ("Error", size_of::<Error<io::Error>>(), 48),
        ("Policy", size_of::<Policy>(), 8),
    ] {
        println!("{name}: {size} bytes");
        assert!(size <= most, "{name} takes {size} bytes");
    }
}
