//! Retrying without a guard.

use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder, ExponentialBuilder, Retryable};
use tokio_retry::strategy::{ExponentialBackoff, FixedInterval, jitter};
use undaunted::{Backoff, Policy, Step, TestClock};

use crate::table::row;
use crate::work::{blocking, fails_once, fails_once_async, outcome, poll_to_end, ready, spawned};

pub fn tokio_retry_waits() -> impl Iterator<Item = Duration> {
    ExponentialBackoff::from_millis(10).map(jitter).take(4)
}

pub fn rows() {
    first_try();
    one_retry();
}

fn first_try() {
    let policy = Policy::new();
    let backon: &(dyn Fn(u64) + Sync) = spawned!(ready.retry(ExponentialBuilder::default()).await);
    let tokio_retry: &(dyn Fn(u64) + Sync) =
        spawned!(tokio_retry::Retry::start(tokio_retry_waits(), ready).await);
    let bare: &(dyn Fn(u64) + Sync) = spawned!(ready().await);
    let forms: [crate::table::Contestant<'_>; 3] = [
        ("`retry`", spawned!(undaunted::retry(ready).await)),
        ("`policy.retry`", spawned!(policy.retry(ready).await)),
        ("the `attempts()` loop", spawned!(in_a_loop(&policy).await)),
    ];
    for ours in forms {
        let work = format!("async first-try success, {}", ours.0);
        row(
            &work,
            1,
            &[ours, ("tokio-retry", tokio_retry), ("backon", backon), ("bare call", bare)],
        );
    }

    let succeed = || outcome(true);
    let backon: &(dyn Fn(u64) + Sync) =
        blocking!(succeed.retry(ExponentialBuilder::default()).call());
    let retry: &(dyn Fn(u64) + Sync) =
        blocking!(retry::retry(retry::delay::Exponential::from_millis(10).take(4), succeed));
    let forms: [crate::table::Contestant<'_>; 2] = [
        ("`retry_blocking`", blocking!(undaunted::retry_blocking(succeed).call())),
        ("`policy.retry_blocking`", blocking!(policy.retry_blocking(succeed).call())),
    ];
    for ours in forms {
        let work = format!("blocking first-try success, {}", ours.0);
        row(
            &work,
            1,
            &[ours, ("retry", retry), ("backon", backon), ("bare call", blocking!(succeed()))],
        );
    }
}

#[inline]
async fn in_a_loop(policy: &Policy) -> Result<u64, undaunted::Error<std::io::Error>> {
    let mut attempts = policy.attempts();
    loop {
        if let Step::Done(value) = attempts.run(ready()).await? {
            return Ok(value);
        }
    }
}

fn one_retry() {
    let skipping = Policy::new().clock(&TestClock::new());
    let jittered = ExponentialBuilder::default().with_jitter();
    let observe = |delay: Duration| _ = std::hint::black_box(delay);
    // `retry` has no hook for its sleep, so each delay is drawn and then replaced by zero.
    let drawn_waits = || {
        let waits = retry::delay::Exponential::from_millis(10).map(retry::delay::jitter);
        waits.map(observe).map(|()| Duration::ZERO).take(4)
    };
    row(
        "one blocking retry with jitter, sleep stubbed out",
        1,
        &[
            ("", blocking!(skipping.retry_blocking(fails_once()).call())),
            ("retry", blocking!(retry::retry(drawn_waits(), fails_once()))),
            ("backon", blocking!(fails_once().retry(jittered).sleep(observe).call())),
        ],
    );
    let no_sleep = move |delay| std::future::ready(observe(delay));
    row(
        "one async retry with jitter, sleep and executor stubbed out",
        1,
        &[
            ("", blocking!(poll_to_end(skipping.retry(fails_once_async())))),
            ("backon", blocking!(poll_to_end(fails_once_async().retry(jittered).sleep(no_sleep)))),
        ],
    );

    let at_once = Policy::new().backoff(Backoff::none());
    let zero = ConstantBuilder::default().with_delay(Duration::ZERO);
    let zeros = || FixedInterval::from_millis(0).take(4);
    row(
        "a retry with zero delay under tokio",
        1,
        &[
            ("", spawned!(at_once.retry(fails_once_async()).await)),
            ("backon", spawned!(fails_once_async().retry(zero).await)),
            ("tokio-retry", spawned!(tokio_retry::Retry::start(zeros(), fails_once_async()).await)),
        ],
    );
}
