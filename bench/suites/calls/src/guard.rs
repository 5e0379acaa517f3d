//! Breakers, the whole guard, its queue and its map.

use std::hint::black_box;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use failsafe::{CircuitBreaker, backoff, failure_policy};
use recloser::Recloser;
use tower::retry::budget::{Budget, TpsBudget};
use undaunted::{Breaker, Pacer, Policy, PolicyMap};

use crate::retries::tokio_retry_waits;
use crate::table::{is_wanted, median, row, show};
use crate::work::{blocking, outcome, ready, runtime, spawned, yields_once};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

pub fn rows() {
    breakers();
    whole_guard();
    waiters();
    keyed_map();
}

type Failsafe = failsafe::StateMachine<failure_policy::ConsecutiveFailures<backoff::Constant>, ()>;

fn failsafe() -> Failsafe {
    let rule = failure_policy::consecutive_failures(5, backoff::constant(HOUR));
    failsafe::Config::new().failure_policy(rule).build()
}

/// Every tenth call fails, or none, or the circuit is open. A refusal is expected only when open.
macro_rules! calls {
    (|$succeeds:ident| $call:expr, $load:expr) => {
        &|n| {
            let (fail_every, open) = $load;
            for turn in 0..n {
                let $succeeds = !fail_every || turn % 10 != 9;
                assert_eq!($call.is_ok(), $succeeds && !open);
            }
        }
    };
}

fn breakers() {
    let loads = [
        ("healthy breaker, one thread", 1, (false, false)),
        ("healthy breaker, two threads", 2, (false, false)),
        ("breaker at 10% failures", 1, (true, false)),
        ("refusal by an open breaker", 1, (false, true)),
    ];
    for (work, threads, load) in loads {
        let (ours, failsafe) = (Breaker::consecutive(5, HOUR), failsafe());
        let recloser = Recloser::custom().open_wait(HOUR).build();
        for _ in 0..if load.1 { 200 } else { 0 } {
            _ = ours.call_blocking(|| outcome(false)).call();
            _ = (failsafe.call(|| outcome(false)), recloser.call(|| outcome(false)));
        }
        row(
            work,
            threads,
            &[
                ("", calls!(|ok| ours.call_blocking(|| outcome(ok)).call(), load)),
                ("recloser", calls!(|ok| recloser.call(|| outcome(ok)), load)),
                ("failsafe", calls!(|ok| failsafe.call(|| outcome(ok)), load)),
            ],
        );
    }
}

/// What `Policy::guarded()` with an attempt timeout replaces.
struct Stack {
    budget: TpsBudget,
    breaker: Failsafe,
}

impl Stack {
    async fn call<Fut: Future<Output = io::Result<u64>>>(
        &self,
        operation: impl Fn() -> Fut,
    ) -> Result<u64, failsafe::Error<io::Error>> {
        let attempt = || {
            let timed = async { tokio::time::timeout(MINUTE, operation()).await? };
            failsafe::futures::CircuitBreaker::call(&self.breaker, timed)
        };
        let may_retry = |_: &_| self.budget.withdraw();
        let value = tokio_retry::RetryIf::start(tokio_retry_waits(), attempt, may_retry).await?;
        self.budget.deposit();
        Ok(value)
    }
}

fn whole_guard() {
    const STACK: &str = "tokio-retry + tower's budget + failsafe + `timeout`";
    let ours = Policy::guarded().attempt_timeout(MINUTE);
    let stack = Stack { budget: TpsBudget::default(), breaker: failsafe() };
    for (work, threads) in [("one thread", 1), ("two threads", 2)] {
        row(
            &format!("`guarded()` with an attempt timeout, ready at once, {work}"),
            threads,
            &[("", spawned!(ours.retry(ready).await)), (STACK, spawned!(stack.call(ready).await))],
        );
    }
    row(
        "`guarded()` with an attempt timeout, the operation yields once",
        1,
        &[
            ("", spawned!(ours.retry(yields_once).await)),
            (STACK, spawned!(stack.call(yields_once).await)),
            ("bare call", spawned!(yields_once().await)),
        ],
    );
    let ours = ours.deadline(MINUTE);
    row(
        "`guarded()` with a deadline too, ready at once",
        1,
        &[
            ("", spawned!(ours.retry(ready).await)),
            (STACK, spawned!(tokio::time::timeout(MINUTE, stack.call(ready)).await.unwrap())),
        ],
    );
}

/// Queues `count` tasks behind a limit of 8 in flight, and returns the time per task.
fn queue<Fut>(count: usize, task: impl Fn() -> Fut) -> f64
where
    Fut: Future<Output = ()> + Send + 'static,
{
    runtime().block_on(async {
        let start = Instant::now();
        let tasks: Vec<_> = (0..count).map(|_| tokio::spawn(task())).collect();
        for task in tasks {
            task.await.unwrap();
        }
        start.elapsed().as_secs_f64() * 1e9 / count as f64
    })
}

fn waiters() {
    for count in [10_000, 100_000] {
        let work = format!("{count} waiters queued and released, per task");
        if !is_wanted(&work) {
            continue;
        }
        let policy = Policy::new().pacer(Pacer::new().max_in_flight(8));
        let semaphore = Arc::new(tokio::sync::Semaphore::new(8));
        let ours = || {
            let call = policy.clone().into_retry(yields_once);
            async { _ = call.await.unwrap() }
        };
        let theirs = || {
            let permit = semaphore.clone().acquire_owned();
            async { _ = (permit.await.unwrap(), yields_once().await.unwrap()) }
        };
        let (ours, theirs) = (0..9).map(|_| (queue(count, ours), queue(count, theirs))).unzip();
        let (ours, theirs) = (median(ours), median(theirs));
        let ratio = theirs / ours;
        println!(
            "| {work} | {} | tokio's `Semaphore` {} ({ratio:.1}x) |",
            show(ours),
            show(theirs)
        );
    }
}

fn keyed_map() {
    let map = PolicyMap::<u64>::new(Policy::guarded());
    row("`PolicyMap`, a known key", 1, &[("", blocking!(Ok::<_, ()>(map.get(&7))))]);
    let next = AtomicU64::new(0);
    let new_key = || next.fetch_add(1, Relaxed);
    row(
        "`PolicyMap`, a new key that evicts",
        1,
        &[("", blocking!(Ok::<_, ()>(map.get(&new_key()))))],
    );

    let work = "`PolicyMap` that holds a million keys, any of them";
    if is_wanted(work) {
        let map = map.capacity(1_000_000);
        (0..1_000_000).for_each(|key| _ = black_box(map.get(&key)));
        let scattered = || new_key().wrapping_mul(7919) % 1_000_000;
        row(work, 1, &[("", blocking!(Ok::<_, ()>(map.get(&scattered()))))]);
    }
}
